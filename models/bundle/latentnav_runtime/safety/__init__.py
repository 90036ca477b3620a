"""The watchdog's thresholds and monitors."""
