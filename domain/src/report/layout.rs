//! What a comment gives up, and in which order, to stay short.

/// How much of everything a comment shows.
#[derive(Clone, Copy)]
pub struct Layout {
    /// Causes shown with an excerpt.
    pub quoted: usize,
    /// Bytes of each excerpt.
    pub excerpt: usize,
    /// Further causes, a line each.
    pub listed: usize,
    /// Builders or tests named in one list.
    pub names: usize,
    pub script: Script,
}

/// The lines that reproduce a failure. They are never shortened, since half a command is worse than none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Script {
    Nothing,
    FromFailingStage,
    FromFirstStage,
    FromCheckout,
}

/// Nobody would read a longer comment than the second size. That is for when the first would cost the commands.
const SIZES: [usize; 2] = [2_000, 4_000];

const FULLEST: Layout =
    Layout { quoted: 3, excerpt: 1_000, listed: 8, names: 10, script: Script::FromCheckout };

const ECONOMIES: [fn(&mut Layout); 10] = [
    |layout| layout.script = Script::FromFirstStage,
    |layout| layout.script = Script::FromFailingStage,
    |layout| layout.excerpt = 700,
    |layout| layout.names = 5,
    |layout| layout.excerpt = 500,
    |layout| layout.quoted = 2,
    |layout| layout.quoted = 1,
    |layout| (layout.listed, layout.names) = (4, 3),
    |layout| layout.excerpt = 350,
    |layout| layout.listed = 2,
];

/// The fullest rendering that is short enough, or else the shortest. Each size is greater by `room`.
pub fn fit(room: usize, render: impl Fn(Layout) -> String) -> String {
    let mut layout = FULLEST;
    let mut bodies = vec![render(layout)];
    for economise in ECONOMIES {
        economise(&mut layout);
        bodies.push(render(layout));
    }
    let fitting = SIZES.iter().find_map(|size| bodies.iter().find(|body| body.len() < size + room));
    fitting.cloned().unwrap_or_else(|| render(Layout { script: Script::Nothing, ..layout }))
}
