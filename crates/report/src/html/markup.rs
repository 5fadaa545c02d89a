//! HTML in which everything but the literal template is escaped.

use std::fmt::{self, Display, Write};

/// Markup that is safe to put in a page. Only [`html!`] makes it.
#[derive(Default)]
pub(super) struct Html(pub String);

/// Like `format!`, but arguments other than [`Html`] become text, in content and in quoted attributes alike.
macro_rules! html {
    ($template:literal $(, $value:expr)* $(,)?) => {{
        // `concat!` turns off the capture of variables by name, which would bypass the escaping.
        $crate::html::markup::Html(format!(concat!($template) $(, $crate::html::markup::Content::markup(&$value))*))
    }};
}
pub(super) use html;

pub(super) trait Content {
    fn markup(&self) -> impl Display;
}

impl Content for Html {
    fn markup(&self) -> impl Display {
        &self.0
    }
}

impl<T: Display> Content for T {
    fn markup(&self) -> impl Display {
        fmt::from_fn(|f| {
            self.to_string().chars().try_for_each(|c| match c {
                '&' => f.write_str("&amp;"),
                '<' => f.write_str("&lt;"),
                '>' => f.write_str("&gt;"),
                '"' => f.write_str("&quot;"),
                '\'' => f.write_str("&#39;"),
                c if c.is_control() => f.write_char(char::REPLACEMENT_CHARACTER),
                c => f.write_char(c),
            })
        })
    }
}

pub(super) fn join(parts: impl IntoIterator<Item = Html>) -> Html {
    Html(parts.into_iter().map(|part| part.0).collect())
}
