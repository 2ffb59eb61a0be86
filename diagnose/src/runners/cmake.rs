//! CMake's messages, which can quote a whole failed build. No other runner may take that for real.

use super::{Entry, Hold, Runner, entry};
use crate::context::Context;
use crate::line::Line;

pub(super) const ENTRY: Entry = entry::<Cmake>(&["rror"]);

#[derive(Default)]
struct Cmake {
    message: Option<Message>,
}

struct Message {
    indent: usize,
    is_error: bool,
}

impl Runner for Cmake {
    fn read(&mut self, line: Line, context: &mut Context) -> Option<Line> {
        self.message.take_if(|message| !line.is_blank() && line.indent() <= message.indent);
        let text = line.trimmed();
        if self.message.is_none()
            && (text.starts_with("CMake Error") || text.starts_with("CMake Warning"))
        {
            self.message =
                Some(Message { indent: line.indent(), is_error: text.starts_with("CMake Error") });
        }
        match &self.message {
            Some(Message { is_error: true, .. }) => context.loose.push(line),
            Some(_) => {}
            None => return Some(line),
        }
        None
    }

    fn holds(&self) -> Hold {
        if self.message.is_some() { Hold::Report } else { Hold::Nothing }
    }
}
