//! A journal's bytes: [`HEADER`], and then records.
//!
//! A record is its body's length and CRC-32, each in four big-endian bytes, and the body. That is [`EVENT`] and JSON,
//! or [`CHUNK`], the step's number in four bytes and a zstd frame. [`FILE_CHUNK`] also has the file's number before the frame.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use protocol::{Chunk, Event, StepNumber, limits};

/// A worker that is upgraded may find its predecessor's journals, so a new format needs a new header.
pub const HEADER: &[u8] = b"buildwright journal 1\n";

const EVENT: u8 = 1;
const CHUNK: u8 = 2;
const FILE_CHUNK: u8 = 3;

pub enum Record {
    Event(Event),
    Chunk(Chunk),
}

pub fn put_event(out: &mut Vec<u8>, event: &Event) -> io::Result<()> {
    put(out, &[&[EVENT], &serde_json::to_vec(event)?]);
    Ok(())
}

pub fn put_chunk(out: &mut Vec<u8>, step: StepNumber, file: u32, zstd: &[u8]) {
    match file {
        0 => put(out, &[&[CHUNK], &step.0.to_be_bytes(), zstd]),
        _ => put(out, &[&[FILE_CHUNK], &step.0.to_be_bytes(), &file.to_be_bytes(), zstd]),
    }
}

fn put(out: &mut Vec<u8>, body: &[&[u8]]) {
    let mut checksum = crc32fast::Hasher::new();
    body.iter().for_each(|part| checksum.update(part));
    let length: usize = body.iter().map(|part| part.len()).sum();
    out.extend((length as u32).to_be_bytes());
    out.extend(checksum.finalize().to_be_bytes());
    body.iter().for_each(|part| out.extend_from_slice(part));
}

/// Returns the header's length.
pub fn read_header(input: &mut impl Read) -> io::Result<u64> {
    let mut header = [0; HEADER.len()];
    input.read_exact(&mut header)?;
    if header == HEADER { Ok(HEADER.len() as u64) } else { Err(damaged("its format is unknown")) }
}

/// Returns the record and its length.
pub fn read_record(input: &mut impl Read) -> io::Result<(Record, u64)> {
    let mut prefix = [0; 8];
    input.read_exact(&mut prefix)?;
    let mut fields = &prefix[..];
    let (length, checksum) = (fields.get_u32() as usize, fields.get_u32());
    if length > limits::FROM_WORKER {
        return Err(damaged("a record is too long"));
    }
    let mut body = vec![0; length];
    input.read_exact(&mut body)?;
    let record = (crc32fast::hash(&body) == checksum).then(|| parse(body.into())).flatten();
    Ok((record.ok_or_else(|| damaged("a record is damaged"))?, (prefix.len() + length) as u64))
}

fn parse(mut body: Bytes) -> Option<Record> {
    match body.try_get_u8().ok()? {
        EVENT => serde_json::from_slice(&body).ok().map(Record::Event),
        kind @ (CHUNK | FILE_CHUNK) => Some(Record::Chunk(Chunk {
            step: StepNumber(body.try_get_u32().ok()?),
            file: if kind == CHUNK { 0 } else { body.try_get_u32().ok()? },
            zstd: body,
        })),
        _ => None,
    }
}

fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}
