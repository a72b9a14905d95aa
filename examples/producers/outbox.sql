-- Ships an order and announces it in one transaction, so both happen or neither does.
--
--   didsend outbox sql | psql "$SHOP_DATABASE"
--   psql "$SHOP_DATABASE" -f examples/producers/outbox.sql

BEGIN;

-- Your own change goes here, such as: UPDATE orders SET status = 'shipped' WHERE number = 1044;

INSERT INTO didsend_outbox (id, payload)
VALUES (
    'shipped-1044',
    json_build_object('id', 'shipped-1044', 'to', '+15550102', 'body', 'Order 1044 has shipped.')
)
ON CONFLICT DO NOTHING;

COMMIT;
