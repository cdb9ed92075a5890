"""What every service has in common: settings, a gRPC server, health and metrics."""
