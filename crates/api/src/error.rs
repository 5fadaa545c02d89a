use std::fmt;

/// A place in a file. Both numbers start at 1; line 0 means that the place is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub line: u32,
    pub column: u32,
}

/// What is wrong with an input, where, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputError(Box<Details>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Details {
    message: String,
    remedy: String,
    file: Option<String>,
    position: Position,
    /// The text around `position`, and how many of its characters come before it.
    excerpt: Option<(String, usize)>,
}

impl InputError {
    pub fn new(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), remedy: remedy.into(), ..Details::default() }))
    }

    /// Names the object that the error is in.
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.message = format!("{subject}: {}", self.0.message);
        self
    }

    pub(crate) fn position(&self) -> Position {
        self.0.position
    }

    pub(crate) fn at(mut self, position: Position) -> Self {
        self.0.position = position;
        self
    }

    /// `text` is the start of the file. The error quotes its line if that is within it.
    pub(crate) fn in_file(mut self, file: &str, text: &str) -> Self {
        const CONTEXT: usize = 60;
        let Position { line, column } = self.0.position;
        self.0.file = Some(file.to_owned());
        self.0.excerpt = (line as usize).checked_sub(1).and_then(|index| text.lines().nth(index)).map(|line| {
            let before = (column as usize).saturating_sub(1);
            let skipped = before.saturating_sub(CONTEXT);
            let shown = line.chars().skip(skipped).take(2 * CONTEXT);
            (shown.map(|c| if c.is_control() { ' ' } else { c }).collect(), before - skipped)
        });
        self
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { message, remedy, file, position: Position { line, column }, excerpt } = &*self.0;
        let Some(file) = file else {
            return write!(f, "{message}; {remedy}");
        };
        let margin = " ".repeat(line.to_string().len());
        write!(f, "{message}\n{margin}--> {file}")?;
        if *line > 0 {
            write!(f, ":{line}:{column}")?;
        }
        if let Some((text, before)) = excerpt {
            write!(f, "\n{margin} |\n{line} | {text}\n{margin} | {}^", " ".repeat(*before))?;
        }
        write!(f, "\nhelp: {remedy}")
    }
}

impl std::error::Error for InputError {}

pub(crate) type Result<T, E = InputError> = std::result::Result<T, E>;
