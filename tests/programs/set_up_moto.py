"""Prepares a moto server with AWS's own SDK: set_up_moto.py URL COMMAND [ARGUMENT...]."""

import json
import sys

import boto3
import requests

url, command, *arguments = sys.argv[1:]


def client(service):
    return boto3.client(
        service,
        endpoint_url=url,
        region_name="us-east-1",
        aws_access_key_id="setup",
        aws_secret_access_key="setup",
    )


def account():
    """Verifies a sender, makes an access key, and turns signature checking on."""
    client("ses").verify_email_identity(EmailAddress="shop@shop.example")
    iam = client("iam")
    iam.create_user(UserName="didsend")
    allow = {"Effect": "Allow", "Action": "ses:SendEmail", "Resource": "*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [allow]})
    iam.put_user_policy(UserName="didsend", PolicyName="send", PolicyDocument=policy)
    key = iam.create_access_key(UserName="didsend")["AccessKey"]
    requests.post(f"{url}/moto-api/reset-auth", data=b"0", timeout=60).raise_for_status()
    print(key["AccessKeyId"], key["SecretAccessKey"])


def publish(topic_name, endpoint, message):
    sns = client("sns")
    topic = sns.create_topic(Name=topic_name)["TopicArn"]
    sns.subscribe(TopicArn=topic, Protocol="http", Endpoint=endpoint)
    sns.publish(TopicArn=topic, Message=message)


{"account": account, "publish": publish}[command](*arguments)
