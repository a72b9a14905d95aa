//! Operators, who come through the API from a folder with no config.

use super::*;

impl Rig {
    /// The operators `ada` and `bob`, and the viewer `vic`. Each one's token is their name.
    pub fn add_staff(&mut self) -> &mut Self {
        self.set("[operators]\nada = { token = 'ada', role = 'operator' }\nbob = { token = 'bob', role = 'operator' }\nvic = { token = 'vic', role = 'viewer' }")
    }

    /// A gateway, and notifications that the vendor has refused once. Each is its own recipient.
    pub async fn with_failed(&self, notes: impl IntoIterator<Item = Value>) -> Gateway {
        let gateway = self.serve().await;
        for note in notes {
            self.mock.script(note["to"].as_str().unwrap(), [Act::answer(status(422))]);
            gateway.accept(note.clone()).await;
            gateway.until(note["id"].as_str().unwrap(), "FAILED").await;
        }
        gateway
    }

    /// Repeats a command that is refused until some time has passed.
    pub async fn once_allowed(&self, words: &str) {
        until(words, async || (self.run(words).await.code == Some(0)).then_some(())).await;
    }
}

impl Gateway {
    pub fn spawn_as(&self, who: &str, words: &str, input: &[u8]) -> Process {
        let env = [("DIDSEND_URL", self.url.clone()), ("DIDSEND_TOKEN", who.into())];
        Process::spawn("/".as_ref(), &words.split(' ').collect::<Vec<_>>(), &env, input)
    }

    pub async fn run_as(&self, who: &str, words: &str) -> Outcome {
        self.spawn_as(who, words, b"").finish().await
    }

    pub async fn json_as(&self, who: &str, words: &str) -> Value {
        self.run_as(who, &format!("{words} --json")).await.expect(0).json()
    }
}
