"""All that knows AMQP."""
