"""XML messages on RabbitMQ become a Kimball star schema in PostgreSQL."""
