use cuda_shim::*;

use crate::fixture::*;
use crate::on_fake;

fn with_two(test: impl FnOnce(&Gpu, &Gpu) -> Result<()>) {
    on_fake(|config| config.devices.push(Default::default()), || test(&Gpu::on(0)?, &Gpu::on(1)?));
}

#[test]
fn devices_and_their_contexts_are_distinct() {
    with_two(|a, b| {
        assert_eq!(Device::all()?, [a.device(), b.device()]);
        assert_ne!(a.device().uuid()?, b.device().uuid()?);
        assert_ne!(a.device().pci_bus_id()?, b.device().pci_bus_id()?);
        assert_eq!([0, 1].map(cuda_fake::primary_retain_count), [1, 1]);
        let free = a.device().free_memory()?;
        let _big = Buffer::<u8>::device(&b.context, 1 << 30)?;
        assert_eq!(
            (a.device().free_memory()?, b.device().free_memory()?),
            (free, free - (1 << 30))
        );
        let error = Buffer::<u8>::device(&b.context, 1 << 50).unwrap_err();
        assert!(
            error.message().contains(&format!("device 1 has {} bytes free", free - (1 << 30))),
            "{error}"
        );
        Ok(())
    });
}

#[test]
fn memory_knows_its_device_whichever_is_current() {
    with_two(|a, b| {
        let _current = a.context.push()?;
        for buffer in b.every_kind(1)? {
            let info = PointerInfo::of(buffer.ptr().as_ptr())?;
            assert_eq!(
                (buffer.location().device(), info.location()),
                (Some(b.device()), buffer.location())
            );
            assert_eq!(info.primary_context()?, b.context);
            assert_eq!(
                // SAFETY: the buffer outlives the borrowed one.
                unsafe { Buffer::borrow_raw(buffer.ptr().as_ptr(), 1) }?.context(),
                &b.context
            );
        }
        // SAFETY: the stream outlives the borrowed one.
        assert_eq!(unsafe { Stream::borrow_raw(b.stream.raw()) }?.context(), &b.context);
        let managed = Buffer::<u8>::managed(&a.context, 1)?;
        managed.view().advise(Advice::PreferredLocation(Processor::Device(b.device())))?;
        a.stream.prefetch(&managed, Processor::Device(b.device()))
    });
}

#[test]
fn copies_cross_devices_without_peer_access() {
    with_two(|a, b| {
        let (mut sources, mut targets, mut value) = (a.every_kind(1)?, b.every_kind(1)?, 0);
        b.stream.synchronize()?;
        for from in &mut sources {
            for to in &mut targets {
                value += 1;
                from.upload(&a.stream, &[value])?;
                [&a.stream, &b.stream][value as usize % 2].copy(&mut *to, &*from)?;
                assert_eq!(to.to_vec(&b.stream)?, [value]);
            }
        }
        invalid(
            a.stream.copy_on_device(&mut targets[0], &sources[0]),
            &["of the stream's context"],
        );
        Ok(())
    });
}

#[test]
fn peer_access_lets_a_kernel_reach_the_other_device() {
    with_two(|a, b| {
        let (data, pool) = (b.numbers(&[1])?, Pool::new(&b.context)?);
        // SAFETY: no work uses it.
        let pooled = unsafe { Buffer::<u32>::pooled_in(&pool, &b.stream, 1) }?;
        let reachable = |buffer: &Buffer<u32>| {
            PointerInfo::of(buffer.ptr().as_ptr())?.is_accessible_from(a.device())
        };
        assert!(a.device().can_access_peer(b.device())? && !reachable(&data)?);
        a.context.enable_peer_access(&b.context).and(a.context.enable_peer_access(&b.context))?;
        assert!(reachable(&data)? && !reachable(&pooled)?);
        a.add_on(&a.stream, &data, 1)?;
        assert_eq!(data.to_vec(&a.stream)?, [2]);
        a.context.disable_peer_access(&b.context)?;
        pool.set_access(a.device(), Some(Access::ReadWrite))?;
        assert!(!reachable(&data)? && reachable(&pooled)?);
        Ok(())
    });
}

#[test]
fn devices_without_peer_access_say_so() {
    let apart = |config: &mut cuda_fake::Config| {
        config.devices.push(Default::default());
        config.devices[1].peer_access = false;
    };
    on_fake(apart, || {
        let result = Gpu::on(0)?.context.enable_peer_access(&Gpu::on(1)?.context);
        refused(result, ErrorKind::Unsupported, &["device 0 has no peer access to device 1"]);
        Ok(())
    });
}

#[test]
fn barrier_orders_streams_of_both_devices() {
    with_two(|a, b| {
        let (mut barrier, [c], [d]) = (Barrier::new(&a.context)?, a.streams(), b.streams());
        let (x, y) = (a.numbers(&[0])?, b.numbers(&[0])?);
        for round in 1..20 {
            a.add_on(&a.stream, &x, 1).and(b.add_on(&b.stream, &y, 1))?;
            barrier.wait([&c, &d], [&a.stream, &b.stream], [])?;
            assert_eq!((y.to_vec(&c)?, x.to_vec(&d)?), (vec![round], vec![round]));
        }
        Ok(())
    });
}

#[test]
fn objects_of_the_wrong_device_are_named() {
    with_two(|a, b| {
        let words = ["device 0", "device 1"];
        let mut batch = Batch::new(&a.context);
        invalid(batch.launch(&b.spin, &LaunchConfig::new(1, 1), (0,)), &words);
        // SAFETY: both are refused.
        unsafe {
            invalid(batch.submit(&b.stream), &words);
            invalid(Buffer::<u8>::pooled_in(&Pool::new(&a.context)?, &b.stream, 1), &words);
        }
        let error = a.delay(&b.stream, 0).unwrap_err();
        assert!(words.iter().all(|word| error.message().contains(word)), "{error}");
        Ok(())
    });
}

#[test]
fn reset_of_one_device_spares_the_other() {
    with_two(|a, b| {
        let (old, kept) = (a.numbers(&[1])?, b.numbers(&[2])?);
        // SAFETY: this is the only thread, and no slice is alive.
        unsafe { a.device().reset() }?;
        refused(old.to_vec(&b.stream), ErrorKind::Reset, &["this buffer"]);
        assert_eq!(kept.to_vec(&b.stream)?, [2]);
        Ok(())
    });
}
