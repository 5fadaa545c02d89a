//! Keeps the status on a terminal, until the user leaves.

use std::io::{self, IsTerminal, Read, Write};
use std::pin::pin;
use std::time::Duration;

use crossterm::style::{Attribute, Color, Print, SetAttribute, SetForegroundColor};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use tenon_control::overview::{NodeOrder, Selection, Status};
use tenon_report::{Line, Screen, Tone, top_lines};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::source::Source;
use crate::failure::Failure;
use crate::run::termination;

const CONTROL_C: u8 = 3;
const CONTROL_D: u8 = 4;
/// For a terminal that does not know its size.
const USUAL_SIZE: (u16, u16) = (80, 24);

pub async fn follow(source: &Source, selection: Selection, status: Status, interval: Duration) -> Result<(), Failure> {
    let stop = termination()?;
    tokio::select! {
        left = View { selection, status, loss: None }.run(source, interval) => {
            left.map_err(|error| Failure::Failed(format!("cannot use the terminal: {error}\nhelp: pass --once")))
        }
        () = stop => Ok(()),
    }
}

struct View {
    selection: Selection,
    status: Status,
    /// Why `status` is out of date.
    loss: Option<String>,
}

impl View {
    async fn run(mut self, source: &Source, interval: Duration) -> io::Result<()> {
        let mut resizes = signal(SignalKind::window_change())?;
        let _screen = OwnScreen::enter()?;
        let (mut keys, mut delay) = (keys(), interval);
        loop {
            let selection = self.selection.clone();
            let mut next = pin!(async move {
                sleep(delay).await;
                source.fetch(&selection).await
            });
            delay = loop {
                self.draw()?;
                tokio::select! {
                    fetched = &mut next => {
                        self.loss = fetched.map(|status| self.status = status).err().map(|miss| miss.problem);
                        break interval;
                    }
                    _ = resizes.recv() => {}
                    Some(key) = keys.recv() => match key {
                        b'q' | CONTROL_C | CONTROL_D => return Ok(()),
                        b's' => {
                            let orders = NodeOrder::ALL;
                            self.selection.order = orders[(self.selection.order as usize + 1) % orders.len()];
                            break Duration::ZERO;
                        }
                        _ => {}
                    },
                }
            };
        }
    }

    fn draw(&self) -> io::Result<()> {
        let (columns, rows) = terminal::size().ok().filter(|size| size.0 > 0 && size.1 > 0).unwrap_or(USUAL_SIZE);
        let screen = Screen { columns: columns.into(), rows: usize::from(rows) - 1 };
        let footer = match &self.loss {
            Some(problem) => Line::new(Tone::Bad, format!("Lost contact, still trying: {problem}")),
            None => Line::new(Tone::Faint, format!("q quit · s sort (by {})", self.selection.order.as_str())),
        };
        let mut lines = top_lines(&self.status, Some(screen));
        lines.iter_mut().filter(|_| self.loss.is_some()).for_each(|line| line.tone = Tone::Faint);
        lines.resize(screen.rows, Line::new(Tone::Plain, ""));
        lines.push(footer.cut_to(screen.columns));
        // One write for the whole frame, so that it does not flicker.
        let mut frame = Vec::new();
        for (row, Line { tone, text }) in (0..).zip(lines) {
            queue!(frame, cursor::MoveTo(0, row), Clear(ClearType::CurrentLine))?;
            match tone {
                Tone::Plain => Ok(()),
                Tone::Strong => queue!(frame, SetAttribute(Attribute::Bold)),
                Tone::Faint => queue!(frame, SetAttribute(Attribute::Dim)),
                Tone::Good => queue!(frame, SetForegroundColor(Color::DarkGreen)),
                Tone::Warning => queue!(frame, SetForegroundColor(Color::DarkYellow)),
                Tone::Bad => queue!(frame, SetForegroundColor(Color::Red)),
            }?;
            queue!(frame, Print(text), SetAttribute(Attribute::Reset))?;
        }
        let mut out = io::stdout().lock();
        out.write_all(&frame).and_then(|()| out.flush())
    }
}

/// The alternate screen. Dropping it leaves the terminal as it was.
struct OwnScreen;

impl OwnScreen {
    fn enter() -> io::Result<Self> {
        // Without keys to read, Ctrl-C must stay a signal.
        if io::stdin().is_terminal() {
            terminal::enable_raw_mode()?;
        }
        let screen = Self;
        execute!(io::stdout(), terminal::EnterAlternateScreen, terminal::DisableLineWrap, cursor::Hide)?;
        Ok(screen)
    }
}

impl Drop for OwnScreen {
    fn drop(&mut self) {
        // A terminal that has gone needs no restoring.
        let _ = execute!(io::stdout(), cursor::Show, terminal::EnableLineWrap, terminal::LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}

fn keys() -> mpsc::UnboundedReceiver<u8> {
    let (sender, keys) = mpsc::unbounded_channel();
    if io::stdin().is_terminal() {
        std::thread::spawn(move || {
            io::stdin().lock().bytes().map_while(Result::ok).try_for_each(|key| sender.send(key))
        });
    }
    keys
}
