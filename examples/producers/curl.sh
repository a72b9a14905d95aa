#!/usr/bin/env bash
# Submits one notification over HTTP. The ID makes a repeat harmless, so curl may retry freely.
#
#   DIDSEND_URL=http://127.0.0.1:8080 SHOP_KEY=... examples/producers/curl.sh
set -euo pipefail

curl --silent --show-error --fail-with-body --retry 5 --retry-connrefused --max-time 10 \
    ${SHOP_KEY:+--oauth2-bearer "$SHOP_KEY"} \
    --header 'Content-Type: application/json' \
    --data '{"id": "shipped-1042", "to": "+15550100", "body": "Order 1042 has shipped."}' \
    "${DIDSEND_URL:-http://127.0.0.1:8080}/v1/notifications"
