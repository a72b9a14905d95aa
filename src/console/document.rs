//! The HTML document around every page, whether or not anyone is signed in.

use maud::{DOCTYPE, Markup, html};

/// `bar` goes in the header, after the logo.
pub fn document(title: &str, bar: Markup, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · didsend" }
                link rel="icon" href="/console/icon.svg";
                link rel="stylesheet" href="/console/console.css";
                script type="module" src="/console/console.js" {}
            }
            body {
                a.skip href="#content" { "Skip to the content" }
                header.bar {
                    a.brand href="/console" { img src="/console/icon.svg" alt=""; "didsend" }
                    (bar)
                }
                p #stale role="alert" hidden {}
                main #content tabindex="-1" { (content) }
            }
        }
    }
}
