//! Sample messages for the mock, which suit most vendors. Each number gives another recipient.

use serde_json::{Value, json};

pub fn sms(number: u32) -> Value {
    json!({ "to": format!("+1555{number:07}"), "body": body(number) })
}

pub fn email(number: u32) -> Value {
    json!({ "to": address(number), "subject": "Your order", "body": body(number) })
}

pub fn address(number: u32) -> String {
    format!("customer-{number}@shop.example")
}

fn body(number: u32) -> String {
    format!("Order {number} has shipped.")
}
