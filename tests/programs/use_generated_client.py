"""Reads every state, and submits a notification, with a client from openapi-python-client."""

import sys

from didsend_client import Client
from didsend_client.api.default import get_notifications, get_notifications_id, post_notifications
from didsend_client.models import PostNotificationsBody, State

client = Client(base_url=sys.argv[1])
print(*sorted(get_notifications_id.sync(state.value, client=client).state.value for state in State))
print(*sorted(record.state.value for record in get_notifications.sync(client=client).items))
body = PostNotificationsBody(id="own", to="+15550100", body="Hello")
assert post_notifications.sync(client=client, body=body).id == "own"
