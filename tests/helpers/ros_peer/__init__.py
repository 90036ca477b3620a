"""The simulated biped as a ROS process: `python -m helpers.ros_peer 1|2 SCENARIO`.

It publishes /clock and waits for the node's command after each step, so results do not depend on
the machine's load. The rosbags library serializes its messages.
"""

MESSAGE_TYPES = {
    "image": "sensor_msgs/msg/Image",
    "imu": "sensor_msgs/msg/Imu",
    "odometry": "nav_msgs/msg/Odometry",
    "detection": "geometry_msgs/msg/PointStamped",
    "goal": "geometry_msgs/msg/PoseStamped",
    "reset": "std_msgs/msg/Empty",
    "cancel": "std_msgs/msg/Empty",
    "clock": "rosgraph_msgs/msg/Clock",
}
# Except for /clock, these differ from the node's default topics.
TOPICS = {role: f"/robot/{role}" for role in (*MESSAGE_TYPES, "command", "status")} | {
    "clock": "/clock"
}
RESPONSE_TIMEOUT = 60  # s
