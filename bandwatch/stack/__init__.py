"""The local stack: Kafka, Prometheus and the services, as child processes on loopback."""
