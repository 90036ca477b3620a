from latentnav_runtime.watchdog import Decision, Reading, Safety, Status, Watchdog

__all__ = ['Decision', 'Reading', 'Safety', 'Status', 'Watchdog']
