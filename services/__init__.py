"""The services: each wires the library to Kafka and gRPC, and holds no logic of its own."""
