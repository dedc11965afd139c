//! Fan-in and fan-out between streams.

use super::Stream;
use crate::{Context, Event, Result};

/// Makes a set of streams wait for a set of streams and events, without blocking the host.
///
/// N producers and M consumers cost at most `2N + M + 1` driver calls, and the consumers don't wait
/// for one another. Once it has met the producers' contexts, it creates nothing.
///
/// With several producers and several consumers, the waits pass through a stream that the barrier
/// owns, so such a use also waits for the producers of the earlier ones. Give unrelated pipelines
/// a barrier each, and don't share one between a capture and work outside it.
#[derive(Debug)]
pub struct Barrier {
    hub: Stream,
    /// One for each context. A wait takes the record as it stands, so it can be reused at once.
    events: Vec<Event>,
}

impl Barrier {
    /// A barrier for streams of any context. Its own stream is in `context`.
    #[track_caller]
    pub fn new(context: &Context) -> Result<Self> {
        Ok(Self { hub: Stream::new(context)?, events: vec![Event::new(context)?] })
    }

    /// Makes later work on each of `consumers` wait for the work now queued on all of `streams`,
    /// and for the latest record of all of `events`.
    #[track_caller]
    pub fn wait<'a, C>(
        &mut self,
        consumers: C,
        streams: impl IntoIterator<Item = &'a Stream, IntoIter: ExactSizeIterator>,
        events: impl IntoIterator<Item = &'a Event, IntoIter: ExactSizeIterator>,
    ) -> Result<()>
    where
        C: IntoIterator<Item = &'a Stream, IntoIter: ExactSizeIterator + Clone>,
    {
        let Self { hub, events: own } = self;
        hub.context().state().check("cuStreamWaitEvent", "barrier")?;
        let (consumers, streams, events) =
            (consumers.into_iter(), streams.into_iter(), events.into_iter());
        let direct = consumers.len() <= 1 || streams.len() + events.len() <= 1;
        let via = (!direct).then_some(&*hub);
        for stream in streams {
            let event = record(own, stream)?;
            pass_on(event, via, consumers.clone())?;
        }
        for event in events {
            pass_on(event, via, consumers.clone())?;
        }
        if !direct {
            pass_on(record(own, hub)?, None, consumers)?;
        }
        Ok(())
    }
}

#[track_caller]
fn pass_on<'a>(
    event: &Event,
    via: Option<&Stream>,
    consumers: impl Iterator<Item = &'a Stream>,
) -> Result<()> {
    if let Some(hub) = via {
        return hub.wait(event);
    }
    for consumer in consumers {
        consumer.wait(event)?;
    }
    Ok(())
}

/// An event can be recorded only on a stream of its own context.
#[track_caller]
fn record<'a>(events: &'a mut Vec<Event>, stream: &Stream) -> Result<&'a Event> {
    let index = match events.iter().position(|event| event.context() == stream.context()) {
        Some(index) => index,
        None => {
            events.push(Event::new(stream.context())?);
            events.len() - 1
        }
    };
    events[index].record(stream)?;
    Ok(&events[index])
}
