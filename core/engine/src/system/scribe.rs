//! Writing without waiting to a stream whose writes can only block, as Windows's standard output.

use std::io::{self, IoSlice, Write};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// The most that the thread holds. A reader's progress shows in steps of this size.
const PIECE_BYTES: usize = 32 << 10;

/// A thread that writes one piece at a time. Bytes count as written only once they are, so that whoever waits for
/// the last of them does not leave early. The thread is not joined, since its write cannot be cancelled.
pub(super) struct Scribe {
    pieces: mpsc::Sender<Vec<u8>>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    progress: Mutex<Progress>,
    ended: Notify,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Progress {
    #[default]
    Idle,
    Writing,
    Written(usize),
    Failed,
}

impl Scribe {
    pub fn new(mut stream: impl Write + Send + 'static) -> io::Result<Self> {
        let ((pieces, to_write), shared) = (mpsc::channel::<Vec<u8>>(), Arc::<Shared>::default());
        let own = shared.clone();
        std::thread::Builder::new().name("trunnion-stdout".into()).spawn(move || {
            for piece in to_write {
                let end =
                    stream.write_all(&piece).map_or(Progress::Failed, |()| Progress::Written(piece.len()));
                *own.progress.lock() = end;
                own.ended.notify_one();
            }
        })?;
        Ok(Self { pieces, shared })
    }

    pub fn has_failed(&self) -> bool {
        *self.shared.progress.lock() == Progress::Failed
    }

    /// After `WouldBlock`, the next write must begin with the same bytes.
    pub fn write(&self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut progress = self.shared.progress.lock();
        match *progress {
            Progress::Idle => {
                let Some(part) = parts.iter().find(|part| !part.is_empty()) else { return Ok(0) };
                self.pieces.send(part[..part.len().min(PIECE_BYTES)].into()).map_err(io::Error::other)?;
                *progress = Progress::Writing;
                Err(io::ErrorKind::WouldBlock.into())
            }
            Progress::Writing => Err(io::ErrorKind::WouldBlock.into()),
            Progress::Written(count) => {
                *progress = Progress::Idle;
                Ok(count)
            }
            Progress::Failed => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }

    pub fn watch(&self) -> Watch {
        Watch(self.shared.clone())
    }
}

pub(super) struct Watch(Arc<Shared>);

impl Watch {
    /// Calls `write` now and after each piece, until it stops failing with `WouldBlock`.
    pub async fn write_with(&self, mut write: impl FnMut() -> io::Result<()>) -> io::Result<()> {
        loop {
            match write() {
                Err(fault) if fault.kind() == io::ErrorKind::WouldBlock => self.0.ended.notified().await,
                done => return done,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read as _;

    use super::*;

    fn write_some(scribe: &Scribe, unsent: &mut &[u8]) -> io::Result<()> {
        while !unsent.is_empty() {
            let (first, second) = unsent.split_at(unsent.len() / 2);
            *unsent = &unsent[scribe.write(&[IoSlice::new(first), IoSlice::new(second)])?..];
        }
        Ok(())
    }

    #[test]
    fn a_late_reader_holds_nobody_up_and_gets_every_byte_once() {
        let (mut reader, writer) = io::pipe().unwrap();
        let bytes: Vec<_> = (0..1_000_000_u32).flat_map(u32::to_le_bytes).collect();
        let (scribe, mut unsent) = (Scribe::new(writer).unwrap(), &bytes[..]);
        for _ in 0..1000 {
            assert_eq!(write_some(&scribe, &mut unsent).unwrap_err().kind(), io::ErrorKind::WouldBlock);
        }
        let reading = std::thread::spawn(move || {
            let mut all = Vec::new();
            reader.read_to_end(&mut all).map(|_| all)
        });
        pollster::block_on(scribe.watch().write_with(|| write_some(&scribe, &mut unsent))).unwrap();
        drop(scribe);
        assert!(reading.join().unwrap().unwrap() == bytes);
    }

    #[test]
    fn a_reader_that_leaves_fails_the_write() {
        let (reader, writer) = io::pipe().unwrap();
        let bytes = vec![0; 4 << 20];
        let (scribe, mut unsent) = (Scribe::new(writer).unwrap(), &bytes[..]);
        _ = write_some(&scribe, &mut unsent);
        assert!(!scribe.has_failed());
        drop(reader);
        let written = pollster::block_on(scribe.watch().write_with(|| write_some(&scribe, &mut unsent)));
        assert_eq!(written.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
        assert!(scribe.has_failed() && !unsent.is_empty());
    }
}
