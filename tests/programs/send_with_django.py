"""Sends one mail with Django's own SMTP backend, by STARTTLS: send_with_django.py PORT."""

import sys

from django.conf import settings
from django.core.mail import EmailMessage

settings.configure(
    EMAIL_HOST="localhost",
    EMAIL_PORT=int(sys.argv[1]),
    EMAIL_HOST_USER="shop",
    EMAIL_HOST_PASSWORD="key",
    EMAIL_USE_TLS=True,
)
mail = EmailMessage(
    "Bestellung №1042",
    "Grüße\n.\nBye",
    "Shop <shop@shop.example>",
    ["ada@example.com"],
    bcc=["archive@shop.example"],
    headers={"X-Didsend-Id": "django"},
)
mail.attach_file("invoice.pdf")
mail.send()
