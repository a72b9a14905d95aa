//! Named operators, who run commands through a gateway's API from a folder that has no config.

use serde_json::Value;

use super::{
    fixture::Rig,
    gateway::Gateway,
    process::{CommandOutput, Process},
};

impl Rig {
    /// Adds the operators `ada` and `bob`, and the viewer `vic`. Their names are also their tokens.
    pub fn add_operators(&mut self) -> &mut Self {
        self.set("[operators]\nada = { token = 'ada', role = 'operator' }\nbob = { token = 'bob', role = 'operator' }\nvic = { token = 'vic', role = 'viewer' }")
    }
}

impl Gateway {
    /// Like [`Rig::run`], but through this gateway's API and with this token.
    pub async fn run_as(&self, token: &str, command: &str) -> CommandOutput {
        let env = [("DIDSEND_URL", self.url.clone()), ("DIDSEND_TOKEN", token.into())];
        let args: Vec<_> = command.split(' ').collect();
        Process::spawn("/".as_ref(), &args, &env, b"").finish().await
    }

    /// Like [`Rig::run_json`], but through this gateway's API and with this token.
    pub async fn run_json_as(&self, token: &str, command: &str) -> Value {
        self.run_as(token, &format!("{command} --json")).await.expect_exit(0).json()
    }
}
