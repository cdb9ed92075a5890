"""Records, topics, and the one way that records move from topic to topic."""
