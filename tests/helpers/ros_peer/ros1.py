import queue
import warnings

import rospy
from benchmarks.recorder import serialize_message
from genpy.message import get_message_class

from helpers.ros_peer import MESSAGE_TYPES, TOPICS


class Transport:
    def __init__(self):
        rospy.init_node("biped", disable_signals=True)
        # Synchronous publishers send each frame before its clock message. rospy warns about them.
        warnings.simplefilter("ignore", SyntaxWarning)
        self._queues, self._publishers = {}, {}
        for role, message_type in MESSAGE_TYPES.items():
            message_type = get_message_class(message_type.replace("/msg/", "/"))
            self._publishers[role] = rospy.Publisher(TOPICS[role], message_type, tcp_nodelay=True)
        for role, message_type in {
            "command": "geometry_msgs/Twist",
            "status": "std_msgs/String",
        }.items():
            self._queues[role] = queue.SimpleQueue()
            rospy.Subscriber(
                TOPICS[role],
                get_message_class(message_type),
                self._queues[role].put,
                tcp_nodelay=True,
            )

    def has_subscribers(self):
        # Under simulated time this process subscribes to the clock too.
        return all(
            publisher.get_num_connections() > (role == "clock")
            for role, publisher in self._publishers.items()
        )

    def publish_message(self, role, fields):
        publisher = self._publishers[role]
        publisher.publish(
            publisher.data_class().deserialize(serialize_message(MESSAGE_TYPES[role], fields, True))
        )

    def take_messages(self, role):
        return [self._queues[role].get() for _ in range(self._queues[role].qsize())]
