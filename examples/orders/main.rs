//! An order service that commits each order and its notification in one transaction.
//! `examples/orders/run` starts it, with the programs that take each notification to the vendor.

mod compare;

use std::{env, time::Duration};

use anyhow::bail;
use serde_json::json;
use sqlx::{Connection, PgConnection};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut shop = PgConnection::connect(&env::var("SHOP_DATABASE")?).await?;
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["place", first, last] => {
            for number in first.parse()?..=last.parse()? {
                place_order(&mut shop, number).await?;
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            Ok(())
        }
        ["compare", gateway, vendor] => compare::run(&mut shop, gateway, vendor).await,
        _ => bail!("usage: orders place FIRST LAST, or: orders compare GATEWAY_URL VENDOR_URL"),
    }
}

async fn place_order(shop: &mut PgConnection, number: i64) -> sqlx::Result<()> {
    let id = format!("order-{number}-placed");
    let phone = format!("+1555{number:07}");
    let notification = json!({
        "id": id,
        "to": phone,
        "body": format!("Thank you. Your order number is {number}."),
        "order": { "id": number, "version": 1 },
        "effect": "status-sms",
    });

    let mut transaction = shop.begin().await?;
    sqlx::query("INSERT INTO orders (number, phone) VALUES ($1, $2)")
        .bind(number)
        .bind(&phone)
        .execute(&mut *transaction)
        .await?;
    sqlx::query("INSERT INTO didsend_outbox (id, payload) VALUES ($1, $2)")
        .bind(&id)
        .bind(notification.to_string())
        .execute(&mut *transaction)
        .await?;

    let card_is_declined = number % 10 == 0;
    if card_is_declined { transaction.rollback().await } else { transaction.commit().await }
}
