"""What the tests share: drivers, traffic, and the independent reference."""
