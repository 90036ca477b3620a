import os

from benchmarks.recorder import serialize_message
from cyclonedds.domain import DomainParticipant
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from helpers.ros_peer import MESSAGE_TYPES, TOPICS
from latentnav.runtime.ros import dds_types

RELIABLE = Qos(Policy.Reliability.Reliable(10**8), Policy.History.KeepLast(10))  # ROS 2's default
SENSOR_DATA = Qos(Policy.Reliability.BestEffort, Policy.History.KeepLast(5))


class Transport:
    def __init__(self):
        participant = DomainParticipant(int(os.environ["ROS_DOMAIN_ID"]))

        def create_topic(role, message_type):
            return Topic(
                participant,
                f"rt{TOPICS[role]}",
                getattr(dds_types, message_type.rpartition("/")[2]),
            )

        self._writers = {
            role: DataWriter(
                participant,
                create_topic(role, message_type),
                SENSOR_DATA if role in ("image", "imu") else RELIABLE,
            )
            for role, message_type in MESSAGE_TYPES.items()
        }
        self._readers = {
            role: DataReader(participant, create_topic(role, message_type), RELIABLE)
            for role, message_type in {"command": "Twist", "status": "String"}.items()
        }

    def has_subscribers(self):
        return all(writer.get_matched_subscriptions() for writer in self._writers.values())

    def publish_message(self, role, fields):
        writer = self._writers[role]
        sample = writer.data_type.__new__(writer.data_type)
        sample.serialize = lambda **_: serialize_message(MESSAGE_TYPES[role], fields)
        writer.write(sample)

    def take_messages(self, role):
        return [sample for sample in self._readers[role].take(10) if sample.sample_info.valid_data]
