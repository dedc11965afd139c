//! `cushim doctor`.

use crate::machine::{Machine, fields};

/// Requires the fault `id`, with `words` in its text, and the exit status.
#[track_caller]
fn diagnoses(machine: &Machine, status: i32, id: &str, words: &[&str]) {
    let text = machine.run(&["doctor"]);
    text.has(status, &[&format!("({id}):"), "Cure: "]);
    text.has(status, words);
    let output = machine.run(&["doctor", "--json"]);
    let report = output.json();
    assert_eq!((output.status, report["ok"].as_bool()), (status, Some(status == 0)));
    let fault =
        report["faults"].as_array().unwrap().iter().find(|fault| fault["id"] == id).unwrap();
    assert_eq!(fields(fault), "cause cure details id severity");
    assert_eq!(fault["severity"], if status == 0 { "warning" } else { "error" });
}

fn with_runtime(version: u32) -> Machine {
    Machine::gpu().with_stand_in("libcudart.so", &[&format!("-DVERSION={version}")])
}

fn failing(call: &str) -> Machine {
    Machine::gpu().with("CUDA_FAKE_FAIL", call)
}

/// Leaves the search to the loader, unless it would find this machine's own driver.
fn searching(machine: Machine) -> Option<Machine> {
    let installed = Machine::bare().without("CUDA_SYS_DRIVER").run(&["doctor", "--json"]).json();
    let folder = machine.path("");
    installed["driver"]
        .is_null()
        .then(|| machine.without("CUDA_SYS_DRIVER").with("LD_LIBRARY_PATH", folder))
}

#[test]
fn working_machine_passes_and_is_described() {
    let machine = with_runtime(12080).with("CUDA_FAKE_DEVICES", "name=One;name=Two,cc=8.6");
    machine.run(&["doctor"]).has(0, &["Two, sm_86", "its result was verified", "CUDA works."]);
    let report = machine.run(&["doctor", "--json"]).json();
    assert_eq!(
        fields(&report),
        "devices driver fake faults kernel_module_release nvjitlink nvrtc ok runtime"
    );
    assert_eq!(
        fields(&report["devices"][1]),
        "arch kernel_verified memory_bytes name ordinal pci_bus_id"
    );
    assert_eq!(fields(&report["driver"]), "origin path version");
    assert!(report["driver"]["path"].as_str().unwrap().ends_with("/libcuda.so.1"));
    assert_eq!([&report["driver"]["version"], &report["runtime"]["version"]], [13000, 12080]);
    assert_eq!(report["driver"]["origin"], "override");
    assert_eq!(report["faults"], serde_json::json!([]));
}

#[test]
fn compilers_are_shown_and_an_unusable_one_is_a_warning() {
    let with = |variable, version: u32| {
        let machine =
            with_runtime(12080).with_stand_in("jit.so", &[&format!("-DVERSION={version}")]);
        let path = machine.path("jit.so");
        machine.with(variable, path)
    };
    for (variable, label, field) in [
        ("CUDA_SYS_NVRTC", "NVRTC:         ", "nvrtc"),
        ("CUDA_SYS_NVJITLINK", "nvJitLink:     ", "nvjitlink"),
    ] {
        let machine = with(variable, 12040);
        machine.run(&["doctor"]).has(0, &[&format!("{label}CUDA 12.4, "), "jit.so"]);
        assert_eq!(machine.run(&["doctor", "--json"]).json()[field]["version"], 12040);
        diagnoses(&with(variable, 11080), 0, &format!("unusable_{field}"), &[variable, "11.8"]);
    }
}

#[test]
fn fake_is_named_and_does_not_pass() {
    let machine = Machine::fake().with("CUDA_FAKE_DEVICES", "name=NVIDIA H100");
    diagnoses(&machine, 1, "fake_driver", &["cuda-fake, a test double", "the CPU stood in"]);
}

#[test]
fn only_the_doctor_lists_the_places_tried_for_a_missing_driver() {
    diagnoses(&Machine::bare(), 1, "bad_driver_override", &["libcuda.so.1", "unset it"]);
    if let Some(machine) = searching(Machine::bare()) {
        diagnoses(&machine, 1, "no_driver", &["/usr/lib/wsl/lib", "install the NVIDIA driver"]);
        let output = machine.run(&[]);
        let opening: Vec<_> = output.stdout.lines().take(2).collect();
        assert!(opening[0].starts_with("No GPU: no usable CUDA driver was found; install"));
        assert!(opening[0].ends_with("`cushim doctor` lists the places tried"));
        assert!(opening[1].starts_with("Using cuda-fake"));
    }
}

#[test]
fn stub_is_told_from_a_missing_driver() {
    let machine = Machine::bare().with_stand_in("libcuda.so.1", &["-DVERSION=0", "-DSTATUS=34"]);
    diagnoses(&machine, 1, "stub_driver", &["unset CUDA_SYS_DRIVER"]);
    if let Some(machine) = searching(machine) {
        diagnoses(&machine, 1, "stub_driver", &["`stubs` folder off LD_LIBRARY_PATH"]);
    }
}

#[test]
fn old_driver_is_named_with_its_version() {
    let machine = Machine::bare().with_stand_in("libcuda.so.1", &["-DVERSION=11080"]);
    diagnoses(&machine, 1, "driver_too_old", &["CUDA 11.8", "release 525"]);
}

#[test]
fn no_device_is_told_from_hidden_devices() {
    let machine = Machine::gpu().with("CUDA_FAKE_DEVICES", "0");
    diagnoses(&machine, 1, "no_device", &["nvidia-smi"]);
    diagnoses(
        &machine.with("CUDA_VISIBLE_DEVICES", ""),
        1,
        "hidden_devices",
        &["CUDA_VISIBLE_DEVICES=\"\""],
    );
}

#[test]
fn kernel_module_mismatch_has_a_cure_for_each_cause() {
    let machine = failing("cuInit:1:803");
    let versioned = machine.path("libcuda.so.580.65.06");
    std::fs::rename(machine.path("libcuda.so.1"), &versioned).unwrap();
    let machine = machine.with("CUDA_SYS_DRIVER", versioned);
    diagnoses(&machine, 1, "kernel_module_mismatch", &["libcuda (580.65.06)", "reboot"]);
    let words = ["a visible GPU does not support", "cuda-compat", "CUDA_VISIBLE_DEVICES"];
    diagnoses(&failing("cuInit:1:804"), 1, "kernel_module_mismatch", &words);
}

#[test]
fn mps_is_blamed_for_its_own_failures() {
    diagnoses(&failing("cuInit:1:805"), 1, "mps_unavailable", &["nvidia-cuda-mps-control"]);
    diagnoses(&failing("cuInit:1:807"), 1, "mps_unavailable", &["once it has recovered"]);
    let full = failing("cuDevicePrimaryCtxRetain:1:808");
    diagnoses(&full, 1, "kernel_failed", &["Cure: the MPS server is full"]);
}

#[test]
fn other_failures_to_start_keep_the_drivers_words() {
    diagnoses(&failing("cuInit:1:802"), 1, "system_not_ready", &["fabricmanager"]);
    diagnoses(&failing("cuInit:1:999"), 1, "init_failed", &["CUDA_ERROR_UNKNOWN", "nvidia_uvm"]);
}

#[test]
fn newer_runtime_is_an_error_only_across_major_versions() {
    let older_driver = with_runtime(13000).with("CUDA_FAKE_DRIVER_VERSION", "12080");
    diagnoses(
        &older_driver,
        1,
        "runtime_newer_than_driver",
        &["runtime is CUDA 13.0", "supports CUDA 12.8"],
    );
    diagnoses(&with_runtime(13010), 0, "runtime_newer_than_driver", &["PTX"]);
    diagnoses(&with_runtime(11080), 0, "unusable_runtime", &["11.8"]);
}

#[test]
fn kernel_that_fails_or_computes_nothing_does_not_pass() {
    diagnoses(&failing("cuMemAlloc:1:2"), 1, "kernel_failed", &["memory is full", "FAILED"]);
    let idle = Machine::gpu().with_stand_in("host_kernels.so", &["-DWRONG"]);
    diagnoses(&idle, 1, "kernel_failed", &["wrong result: element 0"]);
    let second_of_two = failing("cuLaunchKernel:2").with("CUDA_FAKE_DEVICES", "2");
    diagnoses(&second_of_two, 1, "kernel_failed", &["failed on device 1"]);
}
