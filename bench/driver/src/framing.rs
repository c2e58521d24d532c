//! Finds the JSON-RPC messages in a server's bytes: lines on stdio, JSON or SSE bodies on HTTP.

use anyhow::{Context, Result, anyhow, ensure};
use httparse::Status;
use memchr::memchr;

use crate::exchange::excerpt;

pub type Deliver<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

pub trait Framing {
    /// Delivers the whole messages in `input` and returns how many bytes it is done with.
    /// The next call's input starts with the rest.
    fn consume(&mut self, input: &[u8], deliver: Deliver) -> Result<usize>;
}

#[derive(Default)]
pub struct Lines {
    /// Bytes known to hold no line end, so that a long line is scanned once.
    scanned: usize,
}

impl Framing for Lines {
    fn consume(&mut self, input: &[u8], deliver: Deliver) -> Result<usize> {
        let mut start = 0;
        while let Some(offset) = memchr(b'\n', &input[start + self.scanned..]) {
            let end = start + self.scanned + offset;
            deliver(&input[start..end])?;
            (start, self.scanned) = (end + 1, 0);
        }
        self.scanned = input.len() - start;
        Ok(start)
    }
}

/// One HTTP/1.1 response at a time. Its messages are delivered when it ends, which frees the connection.
#[derive(Default)]
pub struct Http {
    head: Option<Head>,
    dechunked: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Head {
    status: u16,
    /// `None` for a chunked body.
    length: Option<usize>,
    event_stream: bool,
}

impl Framing for Http {
    fn consume(&mut self, input: &[u8], deliver: Deliver) -> Result<usize> {
        let (head, mut used) = match self.head {
            Some(head) => (head, 0),
            None => match parse_head(input)? {
                Some(parsed) => parsed,
                None => return Ok(0),
            },
        };
        self.head = Some(head);
        let body = if let Some(length) = head.length {
            let Some(body) = input[used..].get(..length) else { return Ok(used) };
            used += length;
            body
        } else {
            loop {
                let Some((data, size)) = parse_chunk(&input[used..])? else { return Ok(used) };
                used += size;
                if data.is_empty() {
                    break &self.dechunked[..];
                }
                self.dechunked.extend_from_slice(data);
            }
        };
        ensure!(head.status == 200, "HTTP status {}: {}", head.status, excerpt(body));
        if head.event_stream {
            deliver_events(body, deliver)?;
        } else {
            deliver(body)?;
        }
        self.head = None;
        self.dechunked.clear();
        Ok(used)
    }
}

fn parse_head(input: &[u8]) -> Result<Option<(Head, usize)>> {
    let mut headers = [httparse::EMPTY_HEADER; 24];
    let mut response = httparse::Response::new(&mut headers);
    let Status::Complete(size) = response.parse(input)? else { return Ok(None) };
    let header = |name: &str| {
        response
            .headers
            .iter()
            .find(|header| header.name.eq_ignore_ascii_case(name))
            .map(|header| header.value)
    };
    let length = match header("transfer-encoding") {
        Some(b"chunked") => None,
        _ => Some(str::from_utf8(header("content-length").context("a response has no length")?)?.parse()?),
    };
    let event_stream = header("content-type").is_some_and(|value| value.starts_with(b"text/event-stream"));
    Ok(Some((Head { status: response.code.unwrap_or_default(), length, event_stream }, size)))
}

/// A whole chunk's data, and its size with the framing.
fn parse_chunk(input: &[u8]) -> Result<Option<(&[u8], usize)>> {
    let parsed = httparse::parse_chunk_size(input).map_err(|error| anyhow!("{error}"))?;
    let Status::Complete((start, length)) = parsed else { return Ok(None) };
    let Some((data, rest)) = input[start..].split_at_checked(length.try_into()?) else { return Ok(None) };
    Ok((rest.len() >= 2).then_some((data, start + data.len() + 2)))
}

fn deliver_events(stream: &[u8], deliver: Deliver) -> Result<()> {
    let mut data = String::new();
    for line in str::from_utf8(stream)?.lines() {
        if let Some(part) = line.strip_prefix("data:") {
            data.push_str(part);
            data.push('\n');
        } else if line.is_empty() {
            if !data.trim().is_empty() {
                deliver(data.trim().as_bytes())?;
            }
            data.clear();
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds the stream twice over, in pieces of every size, and expects the same messages each time.
    fn assert_messages<F: Framing + Default>(stream: &str, expected: &[&str]) {
        for size in 1..=stream.len() {
            let (mut framing, mut pending, mut messages) = (F::default(), Vec::new(), Vec::new());
            for piece in stream.as_bytes().chunks(size).chain(stream.as_bytes().chunks(size)) {
                pending.extend_from_slice(piece);
                let mut collect = |message: &[u8]| {
                    messages.push(String::from_utf8(message.to_vec())?);
                    Ok(())
                };
                let used = framing.consume(&pending, &mut collect).unwrap();
                pending.drain(..used);
            }
            assert_eq!(messages, expected.repeat(2), "in pieces of {size}");
            assert!(pending.is_empty());
        }
    }

    #[test]
    fn lines() {
        assert_messages::<Lines>("[1]\n[22]\n", &["[1]", "[22]"]);
    }

    #[test]
    fn json_with_a_length_or_in_chunks() {
        assert_messages::<Http>("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n[1]", &["[1]"]);
        let chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n[1\r\n1\r\n]\r\n0\r\n\r\n";
        assert_messages::<Http>(chunked, &["[1]"]);
    }

    #[test]
    fn an_event_stream() {
        let events = ": alive\r\n\r\nid: 0\ndata:\n\ndata: [1]\r\n\r\nevent: message\ndata:[2,\ndata:3]\n\n";
        let response = format!(
            "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n\
             {:x}\r\n{events}\r\n0\r\n\r\n",
            events.len()
        );
        assert_messages::<Http>(&response, &["[1]", "[2,\n3]"]);
    }

    #[test]
    fn a_refusal_is_an_error() {
        let refusal = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 4\r\n\r\nbusy";
        let error = Http::default().consume(refusal, &mut |_| Ok(())).unwrap_err();
        assert_eq!(error.to_string(), "HTTP status 503: busy");
    }
}
