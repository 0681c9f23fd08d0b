//! Tests the protocol against a real shell on this machine. Logins, sudo and the lock need hosts, and are tested in
//! `tests/ssh`.

use std::{path::Path, sync::Arc, time::Duration};

use futures::{FutureExt, future::join_all};
use tokio::io::AsyncWriteExt;

use super::{
    FailureKind, Input, Script, Session, Stream, command_line::CommandLine, log::Log, session::SessionState,
    shell::Shell, stream,
};
use crate::report::Report;

fn shell() -> Stream {
    let mut command = stream::command("/bin/sh");
    let stream = stream::from_command(&mut command).unwrap();
    command.args(["-c", r#"read -r line && eval "$line""#]).env("ETCD_NAME", "the site's").spawn().unwrap();
    stream
}

fn session_over(stream: Stream) -> Session {
    Session(Arc::new(SessionState {
        name: "here".into(),
        address: "here".into(),
        server_address: None,
        command_line: CommandLine::local(false),
        connection: None,
        shell: Shell::start(stream, None).unwrap(),
        log: Log::new(Report::new(false, false)),
    }))
}

fn session() -> Session {
    session_over(shell())
}

async fn stdout(session: &Session, script: Script) -> String {
    let output = session.run(script).await.unwrap();
    assert_eq!((output.status, output.stderr.as_str()), (0, ""));
    String::from_utf8(output.stdout).unwrap()
}

async fn once_written(path: &Path) -> String {
    let written = async {
        loop {
            match std::fs::read_to_string(path) {
                Ok(text) if text.ends_with('\n') => return text,
                _ => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    tokio::time::timeout(Duration::from_secs(60), written).await.unwrap()
}

#[tokio::test]
async fn arguments_stay_text() {
    let every_character: String = ('\u{1}'..='\u{24f}').collect();
    let arguments = ["", " ", "'", "\n\n", "a'\n'b", "$(exit 1)", "`exit 1`", "%s", "-e", "*", "$nl", &every_character];
    let printed = stdout(&session(), Script::new("print", r#"printf '%s\0' "$@""#).args(arguments)).await;
    assert_eq!(printed.split_terminator('\0').collect::<Vec<_>>(), arguments);
}

#[tokio::test]
async fn scripts_that_are_sent_only_once_stay_apart() {
    let session = session();
    let scripts = ["# Isn't sent.\n  echo \"one $1\" # Is sent.\n", "echo 'two'\necho \"$1\""];
    for round in 0..2 {
        let printed = join_all(scripts.map(|text| stdout(&session, Script::new("print", text).arg(round)))).await;
        assert_eq!(printed, [format!("one {round}\n"), format!("two\n{round}\n")]);
    }
}

#[tokio::test]
async fn a_script_gets_the_same_surroundings_everywhere() {
    let script = Script::new("look", r#"umask; pwd; echo "$LC_ALL ${ETCD_NAME-unset} ${mark-unset}"; cat"#);
    assert_eq!(stdout(&session(), script).await, "0022\n/\nC unset unset\n");
}

#[tokio::test]
async fn a_failing_script_keeps_its_streams_apart_and_the_session_alive() {
    let session = session();
    let output = session.run(Script::new("fail", "printf out; echo err >&2; (exit 7); echo more")).await.unwrap();
    assert_eq!((output.status, &output.stdout[..], &output.stderr[..]), (7, &b"out"[..], "err"));
    assert_ne!(session.run(Script::new("garble", "if '")).await.unwrap().status, 0);
    assert!(session.run(Script::new("nul", "").arg("\0")).await.is_err());
    assert!(session.run(Script::new("nul", "\0")).await.is_err());
    assert!(Input::file(Path::new("/nonexistent")).is_err());
    assert_eq!(stdout(&session, Script::new("go on", "echo alive")).await, "alive\n");
}

#[tokio::test]
async fn unread_input_and_abandoned_calls_do_not_disturb_later_replies() {
    let session = session();
    let lookalike = || Input::Bytes("reply 9 taken-for-protocol\n".repeat(50_000).into());
    assert!(session.run(Script::new("abandoned", "echo lost").input(lookalike())).now_or_never().is_none());
    let one_line = Input::Bytes("reply 9 taken-for-protocol;".repeat(10_000).into());
    assert_eq!(stdout(&session, Script::new("read nothing", "echo own").input(one_line)).await, "own\n");
    let script = |n| Script::new("read a little", r#"head -c 5; echo "$1""#).arg(n).input(lookalike());
    let replies = join_all((0..5).map(|n| stdout(&session, script(n)))).await;
    assert_eq!(replies, ["reply0\n", "reply1\n", "reply2\n", "reply3\n", "reply4\n"]);
}

#[tokio::test]
async fn binary_data_goes_there_and_back() {
    let folder = tempfile::tempdir().unwrap();
    let (sent, received) = (folder.path().join("sent"), folder.path().join("received"));
    let data: Vec<u8> = (0..3_000_001_u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 13) as u8).collect();
    std::fs::write(&sent, &data).unwrap();
    let script = Script::new("echo", "cat").input(Input::file(&sent).unwrap()).input(Input::FilePart(sent, 7..9));
    let script = script.input(Input::Bytes(b"end".into()));
    let output = session().download(script, std::fs::File::create(&received).unwrap()).await.unwrap();
    assert_eq!((output.status, output.stdout.len()), (0, 0));
    assert!(std::fs::read(received).unwrap() == [&data[..], &data[7..9], b"end"].concat());
}

#[tokio::test]
async fn a_background_process_does_not_hold_up_the_reply() {
    let session = session();
    let script = Script::new("start", "sleep 100 >/dev/null 2>&1 & echo $!").input(Input::Bytes(vec![0; 10]));
    let pid = stdout(&session, script).await;
    stdout(&session, Script::new("end", r#"kill -KILL "$1""#).arg(pid.trim())).await;
}

#[tokio::test]
async fn a_script_that_times_out_loses_the_session_but_runs_to_its_end() {
    let folder = tempfile::tempdir().unwrap();
    let text = r#"cd "$1"; until [ -e go ]; do sleep 0.02; done; head -c 5000000 /dev/zero; echo whole >ended"#;
    let script = Script::new("dawdle", text).arg(folder.path().display()).timeout(Duration::from_millis(300));
    let session = session();
    let failure = session.run(script).await.unwrap_err();
    assert_eq!((failure.kind, failure.message.as_str()), (FailureKind::Lost, "`dawdle` did not end in 300 ms"));
    assert_eq!(session.run(Script::new("later", "")).await, Err(failure));
    assert!(session.tunnel("127.0.0.1", 1).await.is_err_and(|error| error.to_string().contains("dawdle")));
    std::fs::write(folder.path().join("go"), "").unwrap();
    assert_eq!(once_written(&folder.path().join("ended")).await, "whole\n");
}

#[tokio::test]
async fn a_request_that_was_cut_short_never_runs() {
    let folder = tempfile::tempdir().unwrap();
    let touch = |name: &str| Script::new("touch", r#"touch "$1""#).arg(folder.path().join(name).display());
    let (ours, mut wire) = tokio::io::duplex(1 << 20);
    let session = session_over(Box::new(ours));
    let _ = (session.run(touch("whole")).now_or_never(), session.run(touch("partial")).now_or_never());
    let mut sent = Vec::new();
    while !sent.ends_with(b"partial\n") {
        tokio::io::AsyncReadExt::read_buf(&mut wire, &mut sent).await.unwrap();
    }
    let mut shell = shell();
    shell.write_all(&sent[..sent.len() - 3]).await.unwrap();
    shell.shutdown().await.unwrap();
    tokio::io::copy(&mut shell, &mut tokio::io::sink()).await.unwrap();
    let made: Vec<_> = std::fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().file_name()).collect();
    assert_eq!(made, ["whole"]);
}
