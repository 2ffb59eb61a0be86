//! Artifacts in both directions, and source for workers. See [`protocol::transfer`].

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use master::actions::{GitRequest, LARGEST_GIT_REQUEST};
use master::views::Download;
use protocol::BuildId;
use protocol::transfer::{LARGEST_PIECE, Piece, Receipt, UNPACKED_LIMIT};
use serde::Deserialize;

use super::extract::{Path, Query, bearer};
use super::range::Portion;
use super::{Refusal, State};

/// The longest silence within a body.
const STALL: Duration = Duration::from_secs(60);

pub async fn artifacts(
    coordinator: State,
    Path(id): Path<BuildId>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    serve(coordinator.artifacts(id).await?, &headers).await
}

pub async fn download(
    coordinator: State,
    Path((worker, id)): Path<(String, BuildId)>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Refusal> {
    let worker = coordinator.admit_worker(&worker, bearer(&headers))?;
    let (download, largest) = worker.download(id).await?;
    Ok(([(UNPACKED_LIMIT, largest)], serve(download, &headers).await?))
}

pub async fn upload(
    coordinator: State,
    Path((worker, id)): Path<(String, BuildId)>,
    piece: Result<Query<Piece>, Refusal>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Receipt>, Refusal> {
    let worker = coordinator.admit_worker(&worker, bearer(&headers))?;
    let permit = worker.may_upload(id, piece?.0).await?;
    Ok(Json(permit.receive(read(body, LARGEST_PIECE).await?).await?))
}

#[derive(Deserialize)]
pub struct Service {
    service: String,
}

pub async fn git_refs(
    coordinator: State,
    Path((worker, repository)): Path<(String, String)>,
    query: Result<Query<Service>, Refusal>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Refusal> {
    let worker = coordinator.admit_worker(&worker, bearer(&headers))?;
    let permit = worker.may_fetch(&repository).await?;
    if query?.0.service != "git-upload-pack" {
        return Err(Refusal::new(StatusCode::FORBIDDEN, "A mirror can only be fetched from."));
    }
    let answer = Body::from_stream(permit.upload_pack(git_request(&headers, None)).await?);
    let kind = "application/x-git-upload-pack-advertisement";
    Ok(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-store")], answer))
}

pub async fn git_pack(
    coordinator: State,
    Path((worker, repository)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse, Refusal> {
    let worker = coordinator.admit_worker(&worker, bearer(&headers))?;
    let permit = worker.may_fetch(&repository).await?;
    let request = git_request(&headers, Some(read(body, LARGEST_GIT_REQUEST).await?));
    let answer = Body::from_stream(permit.upload_pack(request).await?);
    let kind = "application/x-git-upload-pack-result";
    Ok(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-store")], answer))
}

fn git_request(headers: &HeaderMap, body: Option<Bytes>) -> GitRequest {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    GitRequest {
        version_2: header("git-protocol").split(':').any(|wish| wish == "version=2"),
        gzipped: matches!(header(CONTENT_ENCODING.as_str()), "gzip" | "x-gzip"),
        body,
    }
}

/// A slow link may take as long as it needs, so long as it moves.
async fn read(body: Body, limit: usize) -> Result<Bytes, Refusal> {
    let (mut stream, mut whole) = (body.into_data_stream(), BytesMut::new());
    loop {
        match tokio::time::timeout(STALL, stream.next()).await {
            Ok(None) => return Ok(whole.freeze()),
            Ok(Some(Ok(bytes))) if whole.len() + bytes.len() <= limit => {
                whole.extend_from_slice(&bytes)
            }
            Ok(Some(Ok(_))) => {
                let sentence = format!("The body is over {limit} bytes.");
                return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, sentence));
            }
            Ok(Some(Err(_))) | Err(_) => {
                return Err(Refusal::new(
                    StatusCode::REQUEST_TIMEOUT,
                    "The body stopped arriving.",
                ));
            }
        }
    }
}

async fn serve(download: Download, request: &HeaderMap) -> Result<Response, Refusal> {
    let portion = Portion::asked(request, download.archive.size, &download.archive.sha256);
    if let Some(refusal) = portion.refusal("archive") {
        return Ok(refusal);
    }
    let headers = [
        (CONTENT_TYPE, "application/zstd".to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"{}\"", download.name)),
    ];
    let bytes = download.bytes(portion.range()).await?;
    Ok(portion.answer((headers, Body::from_stream(bytes))))
}
