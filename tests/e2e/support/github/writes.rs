//! What the fake GitHub lets a client write.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::answers::{self, Answer};
use super::state::{State, Status, Write};

const LONGEST_BODY: usize = 65_536;
const MOST_COMMENTS: usize = 2_500;
const LONGEST_DESCRIPTION: usize = 140;
const LONGEST_CONTEXT: usize = 255;
const MOST_STATUSES: usize = 1_000;
const REACTIONS: [&str; 8] = ["+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes"];

pub fn create_comment(state: &mut State, author: &str, number: i64, sent: &Value) -> Answer {
    if let Some(refusal) = refuse_body(sent) {
        return refusal;
    }
    if state.locked.contains(&number) {
        return Answer::error(403, "Unable to create comment because issue is locked.");
    }
    if state.comments_on(number).count() >= MOST_COMMENTS {
        return Answer::error(403, "Commenting is disabled on issues with more than 2500 comments");
    }
    let comment = state.add_comment(number, author, text(sent, "body"));
    let answer = Answer::new(201, answers::comment(state, &comment));
    written(state, "comment", answer)
}

/// As on GitHub, write access is enough to edit a stranger's comment.
pub fn edit_comment(state: &mut State, id: i64, sent: &Value) -> Answer {
    if let Some(refusal) = refuse_body(sent) {
        return refusal;
    }
    let Some(comment) = state.edit_comment(id, text(sent, "body")) else {
        return Answer::not_found();
    };
    let answer = Answer::new(200, answers::comment(state, &comment));
    written(state, "comment", answer)
}

pub fn react(state: &mut State, id: i64, sent: &Value) -> Answer {
    let Some(comment) = state.comments.iter_mut().find(|comment| comment.id == id) else {
        return Answer::not_found();
    };
    let content = text(sent, "content").to_owned();
    if !REACTIONS.contains(&&*content) {
        return Answer::invalid("content is not a member of the list");
    }
    let is_new = !comment.reactions.contains(&content);
    comment.reactions.extend(is_new.then(|| content.clone()));
    let answer = Answer::new(if is_new { 201 } else { 200 }, json!({"id": 1, "content": content}));
    written(state, "reaction", answer)
}

pub fn create_status(state: &mut State, commit: &str, sent: &Value) -> Answer {
    let [context, its_state, description, url] =
        ["context", "state", "description", "target_url"].map(|key| text(sent, key).to_owned());
    let is_alike = |it: &&Status| it.commit == commit && it.context.eq_ignore_ascii_case(&context);
    let problem = if !["pending", "success", "failure", "error"].contains(&&*its_state) {
        "state is not included in the list"
    } else if description.chars().count() > LONGEST_DESCRIPTION {
        "description is too long (maximum is 140 characters)"
    } else if context.chars().count() > LONGEST_CONTEXT {
        "context is too long (maximum is 255 characters)"
    } else if description.chars().chain(context.chars()).any(|it| it.len_utf8() == 4) {
        "description doesn't accept 4-byte Unicode"
    } else if state.statuses.iter().filter(is_alike).count() >= MOST_STATUSES {
        "This SHA and context has reached the maximum number of statuses."
    } else {
        let answer =
            json!({"id": state.statuses.len() + 1, "state": its_state, "context": context});
        let status =
            Status { commit: commit.to_owned(), context, state: its_state, description, url };
        state.statuses.push(status.clone());
        return written(state, &status.context, Answer::new(201, answer));
    };
    Answer::invalid(problem)
}

fn text<'a>(sent: &'a Value, key: &str) -> &'a str {
    sent[key].as_str().unwrap_or_default()
}

fn refuse_body(sent: &Value) -> Option<Answer> {
    match text(sent, "body").chars().count() {
        0 => Some(Answer::invalid("Body cannot be blank")),
        1..=LONGEST_BODY => None,
        _ => Some(Answer::invalid("Body is too long (maximum is 65536 characters)")),
    }
}

fn written(state: &mut State, what: &str, answer: Answer) -> Answer {
    if state.writes_in_last(1) > 0 {
        state.discourtesies.push("two writes within a second");
    }
    state.writes.push(Write { what: what.to_owned(), at: SystemTime::now() });
    match state.lose_reply_to.take_if(|start| what.starts_with(&**start)) {
        Some(_) => Answer::error(502, "Server Error"),
        None => answer,
    }
}
