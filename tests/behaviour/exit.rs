//! The end of the process.

use std::cell::RefCell;
use std::sync::Mutex;

use crate::reset::Everything;
use crate::runner::Process;

#[test]
fn drops_at_exit_are_silent() {
    static AT_EXIT: Mutex<Vec<Everything>> = Mutex::new(Vec::new());
    thread_local!(static IN_THREAD: RefCell<Option<Everything>> = const { RefCell::new(None) });
    extern "C" fn drop_one() {
        drop(AT_EXIT.lock().unwrap().pop());
        print!("dropped;");
        std::io::Write::flush(&mut std::io::stdout()).unwrap();
    }
    let ended = Process::default().output(|| {
        // SAFETY: the handler is a plain function. This one is older than the driver's own, and so
        // runs once the driver has shut down.
        unsafe { libc::atexit(drop_one) };
        AT_EXIT.lock().unwrap().extend([Everything::new()?, Everything::new()?]);
        // Windows drops this thread's locals after the fake has reported on what is left.
        if cfg!(unix) {
            IN_THREAD.set(Some(Everything::new()?));
        }
        // SAFETY: as above. This one runs before the driver's.
        unsafe { libc::atexit(drop_one) };
        println!("exiting");
        // SAFETY: no other thread is at work. On Windows, Rust's own exit would skip the handlers.
        unsafe { libc::exit(0) }
    });
    let (status, output) = ended.unwrap();
    // The fake would add a report of any leak or misuse.
    assert!(
        status.success() && output.ends_with("exiting\ndropped;dropped;"),
        "{status}\n{output}"
    );
}
