"""Publishes one notification to the queue that a gateway consumes.

pip install 'pika<2'
python examples/producers/rabbitmq.py amqp://guest:guest@127.0.0.1:5672/%2f notifications
"""

import json
import sys

import pika


def publish(url: str, queue: str, notification: dict[str, str]) -> None:
    """Raises unless the broker has stored it. Then call again: the ID makes that harmless."""
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.basic_publish(
            exchange="",
            routing_key=queue,
            body=json.dumps(notification),
            properties=pika.BasicProperties(delivery_mode=pika.DeliveryMode.Persistent),
            # Without this, a message to a queue that does not exist is confirmed and dropped.
            mandatory=True,
        )


if __name__ == "__main__":
    url, queue = sys.argv[1:]
    shipped = {"id": "shipped-1043", "to": "+15550101", "body": "Order 1043 has shipped."}
    publish(url, queue, shipped)
