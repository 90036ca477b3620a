"""Gymnasium environments. Importing this package registers them."""

import gymnasium

gymnasium.register("LatentNav-v0", entry_point="latentnav.envs.navigation:NavigationEnv")

for env_name, task_name in {
    "Speed": "speed",
    "SpeedWaypoints": "speed-waypoints",
    "Steps": "steps",
    "StepsBlurred": "steps-blurred",
    "LandmarksGoal": "landmarks-goal",
    "LandmarksRoundTrip": "landmarks-round-trip",
}.items():
    gymnasium.register(
        f"LatentNav{env_name}-v0",
        entry_point="latentnav.envs.localization:LocalizationEnv",
        kwargs={"task": task_name},
    )
