"""Builders, fakes and independent reference implementations that the tests share."""
