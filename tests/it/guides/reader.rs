//! Follows a guide as a person would, in one shell.
//!
//! - An `sh` block is run, and none of its commands may fail.
//! - A `text` block lists words that the `sh` block before it must print. `...` skips any text.
//! - Any other block is saved, under the last name in backticks in the paragraph before it.

use std::{
    fs,
    io::Write,
    net::TcpStream,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::Path,
    process::{Child, Command, Stdio},
};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use crate::rig::*;

/// A person runs one of these again until it shows the result, since they change nothing.
const READING_COMMANDS: [&str; 5] =
    ["didsend show", "didsend list", "didsend stats", "curl --silent http", "grep"];

enum Step {
    Save { file: String, text: String },
    Run { commands: String, expected: String },
}

pub struct Reader {
    pub rig: Rig,
    /// Each text in the guide that a person would replace, and what to replace it with.
    replacements: Vec<(String, String)>,
    gateway_address: String,
    mock_address: String,
    shell: Option<Child>,
    runs: usize,
}

impl Reader {
    /// Works in the rig's folder. Each usual port is replaced with a free one.
    pub fn new(rig: Rig) -> Self {
        let [gateway, mock, listener] = [(); 3].map(|()| format!("127.0.0.1:{}", free_port()));
        let replacements = vec![
            ("127.0.0.1:8080".into(), gateway.clone()),
            ("127.0.0.1:2525".into(), listener),
            ("127.0.0.1:8090".into(), mock.clone()),
            ("didsend mock".into(), format!("didsend mock --listen {mock}")),
        ];
        let (gateway_address, mock_address) = (gateway, mock);
        Self { rig, replacements, gateway_address, mock_address, shell: None, runs: 0 }
    }

    pub async fn in_empty_folder() -> Self {
        let rig = Rig::on_sqlite(VendorOffers::Nothing).await;
        fs::remove_file(rig.path("didsend.toml")).unwrap();
        Self::new(rig)
    }

    pub fn replace(&mut self, placeholder: &str, value: &str) -> &mut Self {
        self.replacements.push((placeholder.into(), value.into()));
        self
    }

    pub async fn follow(&mut self, guide: &str) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(guide);
        let steps = steps(&self.with_replacements(&fs::read_to_string(path).unwrap()));
        assert!(steps.len() > 1, "{guide} has no steps");
        for step in steps {
            match step {
                Step::Save { file, text } => self.rig.write(&file, text),
                Step::Run { commands, expected } => self.run_step(&commands, &expected).await,
            }
        }
    }

    /// Waits until the guide's own `didsend mock` has delivered `count` messages. Returns the
    /// recipient and text of each, sorted.
    pub async fn wait_for_deliveries(&self, count: usize) -> Value {
        let mut delivered = wait_for_some("the mock has delivered", async || {
            let request = client().get(format!("http://{}/record", self.mock_address));
            let delivered = status_and_json(request).await.1["delivered"].as_array()?.clone();
            (delivered.len() >= count).then_some(delivered)
        })
        .await;
        delivered.sort_by_key(|message| message["to"].to_string());
        delivered.iter().map(|message| pick(message, ["to", "body"])).collect()
    }

    fn with_replacements(&self, text: &str) -> String {
        self.replacements.iter().fold(text.into(), |text, (from, to)| text.replace(from, to))
    }

    async fn run_step(&mut self, commands: &str, expected: &str) {
        let only_reads = READING_COMMANDS.iter().any(|command| commands.starts_with(command));
        let mut last_output = String::new();
        wait_until(&format!("this prints {expected:?}:\n{commands}"), async || {
            let (has_succeeded, output) = self.run(commands).await;
            let is_right = has_succeeded && expected.lines().all(|line| has_line(&output, line));
            assert!(
                is_right || only_reads,
                "{commands}\nshould print\n{expected}\nbut gave\n{output}"
            );
            if output != last_output {
                // The test harness shows this only if the test fails.
                println!("{commands}{output}");
                last_output = output;
            }
            is_right
        })
        .await;
    }

    /// Returns whether every command succeeded, and what they printed.
    async fn run(&mut self, commands: &str) -> (bool, String) {
        let mut all_output = String::new();
        // A person gives a server in the background time to start before the next command.
        for part in commands.split_inclusive("&\n") {
            let (has_succeeded, output) = self.run_in_shell(part).await;
            all_output += &output;
            if !has_succeeded {
                return (false, all_output);
            }
            self.adapt_config();
            match part.lines().last().filter(|line| line.ends_with('&')) {
                Some(line) if line.starts_with("didsend mock") => listens(&self.mock_address).await,
                Some(_) => self.wait_for_gateway().await,
                None => {}
            }
        }
        (true, all_output)
    }

    /// `didsend init` writes the usual ports too.
    fn adapt_config(&self) {
        let Ok(config) = fs::read_to_string(self.rig.path("didsend.toml")) else { return };
        if config.contains("127.0.0.1:8080") {
            self.rig.write("didsend.toml", self.with_replacements(&config));
        }
    }

    async fn wait_for_gateway(&self) {
        listens(&self.gateway_address).await;
        let config = fs::read_to_string(self.rig.path("didsend.toml")).unwrap();
        let (_, smtp_listener) = &self.replacements[1];
        if config.contains(smtp_listener) {
            listens(smtp_listener).await;
        }
    }

    async fn run_in_shell(&mut self, commands: &str) -> (bool, String) {
        self.runs += 1;
        let name = self.rig.path(&format!(".shell/{}", self.runs)).display().to_string();
        self.rig.write(&format!("{name}.sh"), commands);
        let shell = self.shell.get_or_insert_with(|| start_shell(&self.rig));
        let line = format!(
            "failed=no; source {name}.sh </dev/null &>{name}.output; echo $failed >{name}.failed\n"
        );
        shell.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
        let failed = wait_for_some(&format!("this ends:\n{commands}"), async || {
            fs::read_to_string(format!("{name}.failed")).ok().filter(|text| text.ends_with('\n'))
        })
        .await;
        (failed == "no\n", fs::read_to_string(format!("{name}.output")).unwrap())
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some(shell) = &mut self.shell {
            // The shell leads a process group, which has everything that the guide started.
            let kill = format!("kill -KILL -- -{}", shell.id());
            drop(Command::new("bash").args(["-c", &kill]).status());
            drop(shell.wait());
        }
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(self.rig.path("gateway.log")).unwrap_or_default());
        }
    }
}

fn start_shell(rig: &Rig) -> Child {
    let program = Path::new(env!("CARGO_BIN_EXE_didsend"));
    let psql = rig.path(".shell/psql");
    let find = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/server postgres find");
    fs::write(&psql, format!("#!/bin/sh\nexec \"$({find})/psql\" -X -v ON_ERROR_STOP=1 \"$@\"\n"))
        .unwrap();
    fs::set_permissions(&psql, fs::Permissions::from_mode(0o755)).unwrap();
    let folders = [program, &psql].map(|file| file.parent().unwrap().display().to_string());
    let path = format!("{}:{}", folders.join(":"), std::env::var("PATH").unwrap());

    let mut bash = Command::new("bash");
    bash.current_dir(rig.path("")).process_group(0).stdin(Stdio::piped());
    let mut shell = bash.env_clear().env("PATH", path).envs(rig.env.clone()).spawn().unwrap();
    let notice_failures = b"set -o pipefail -o errtrace; trap failed=yes ERR\n";
    shell.stdin.as_mut().unwrap().write_all(notice_failures).unwrap();
    shell
}

async fn listens(address: &str) {
    wait_until(&format!("{address} listens"), async || TcpStream::connect(address).is_ok()).await;
}

/// Whether one line of `output` has the pieces of `expected` in order, with any spacing.
fn has_line(output: &str, expected: &str) -> bool {
    output.lines().any(|line| {
        let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut pieces = expected.split("...").map(str::trim);
        pieces.try_fold(line.as_str(), |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
    })
}

fn steps(markdown: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut last_name = None;
    let mut events = Parser::new(markdown);
    while let Some(event) = events.next() {
        match event {
            Event::Start(Tag::Paragraph) => last_name = None,
            Event::Code(name) => last_name = Some(name.to_string()),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                let mut text = String::new();
                while let Some(Event::Text(more)) = events.next() {
                    text += &more;
                }
                match (&*language, steps.last_mut()) {
                    ("sh", _) => steps.push(Step::Run { commands: text, expected: String::new() }),
                    ("text", Some(Step::Run { expected, .. })) => *expected = text,
                    _ => {
                        let file = last_name.take().expect("a paragraph names the block's file");
                        steps.push(Step::Save { file, text });
                    }
                }
            }
            _ => {}
        }
    }
    steps
}
