//! Reads a list page by page, and pays for a page that we have seen only if it has changed.

use domain::config::ForgeKind;
use http::StatusCode;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use super::ForgeError::{self, Unavailable};
use super::api::Api;
use super::reply::Reply;

/// 30,000 items on GitHub, which is several times LLVM's open pull requests.
const MOST_PAGES: usize = 300;
const PAGE_ON_GITHUB: usize = 100;
const PAGE_ON_GITEA: usize = 50;

/// The pages of a list that we poll, as we last saw them.
pub struct Remembered<T>(Mutex<Vec<Page<T>>>);

struct Page<T> {
    path: String,
    etag: Option<String>,
    items: Vec<T>,
    has_next: bool,
}

impl<T> Default for Remembered<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone + DeserializeOwned> Remembered<T> {
    /// Reads to the end, or until `is_enough` says so of all the items so far.
    pub async fn read(
        &self,
        api: &Api,
        list: &str,
        is_enough: impl Fn(&[T]) -> bool,
    ) -> Result<Vec<T>, ForgeError> {
        let (mut pages, mut items) = (self.0.lock().await, Vec::new());
        for index in 0..MOST_PAGES {
            let path = api.page_path(list, index + 1);
            let known = pages.get(index).filter(|page| page.path == path);
            let etag = known.and_then(|page| page.etag.as_deref());
            let reply = api.get_unless(&path, etag).await?;
            let has_next = match known {
                // The ETag is of the body, so a full last page keeps it when another page comes to follow.
                Some(page) if reply.status == StatusCode::NOT_MODIFIED => {
                    page.has_next || page.items.len() == PAGE_ON_GITHUB
                }
                _ => {
                    let page = Page::new(path, &reply, items.len())?;
                    let has_next = page.has_next;
                    match pages.get_mut(index) {
                        Some(old) => *old = page,
                        None => pages.push(page),
                    }
                    has_next
                }
            };
            items.extend_from_slice(&pages[index].items);
            if !has_next || is_enough(&items) {
                pages.truncate(index + 1);
                return Ok(items);
            }
        }
        Err(too_long(list))
    }
}

impl<T: DeserializeOwned> Page<T> {
    fn new(path: String, reply: &Reply, earlier: usize) -> Result<Self, ForgeError> {
        let items: Vec<T> = reply.json()?;
        let has_next = !items.is_empty() && reply.has_more_than(earlier + items.len());
        Ok(Self { path, etag: reply.header("etag").map(str::to_owned), items, has_next })
    }
}

impl Api {
    pub async fn first_page(&self, list: &str) -> Result<Reply, ForgeError> {
        self.get(&self.page_path(list, 1)).await
    }

    /// Goes on from the `first` page of a list that is read once, and keeps the items that `keep` accepts.
    pub async fn read_list<T: DeserializeOwned>(
        &self,
        list: &str,
        first: Reply,
        keep: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>, ForgeError> {
        let (mut reply, mut seen, mut kept) = (first, 0, Vec::new());
        for next in 2..=MOST_PAGES {
            let page = Page::new(String::new(), &reply, seen)?;
            seen += page.items.len();
            kept.extend(page.items.into_iter().filter(&keep));
            // Gitea gives all of an issue's comments on every page, so an empty page would never come.
            if !page.has_next {
                return Ok(kept);
            }
            reply = self.get(&self.page_path(list, next)).await?;
        }
        Err(too_long(list))
    }

    fn page_path(&self, list: &str, number: usize) -> String {
        let joint = if list.contains('?') { '&' } else { '?' };
        match self.config.kind {
            ForgeKind::GitHub => format!("{list}{joint}per_page={PAGE_ON_GITHUB}&page={number}"),
            ForgeKind::Gitea => format!("{list}{joint}limit={PAGE_ON_GITEA}&page={number}"),
        }
    }
}

fn too_long(list: &str) -> ForgeError {
    Unavailable(format!("the forge's list {list} has {MOST_PAGES} pages or more"))
}
