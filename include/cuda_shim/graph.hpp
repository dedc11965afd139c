// Capture and graphs. One thread at a time uses a graph.
#ifndef CUDA_SHIM_GRAPH_HPP
#define CUDA_SHIM_GRAPH_HPP

#include "kernel.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// How an update went. After a refusal nothing has changed, and you can instantiate again.
enum class update_result {
    applied = CUSHIM_UPDATE_APPLIED,
    refused_topology = CUSHIM_UPDATE_REFUSED_TOPOLOGY,
    refused_node_type = CUSHIM_UPDATE_REFUSED_NODE_TYPE,
    refused_kernel = CUSHIM_UPDATE_REFUSED_KERNEL,
    refused_parameters = CUSHIM_UPDATE_REFUSED_PARAMETERS,
    refused_other = CUSHIM_UPDATE_REFUSED_OTHER,
};

/// How to instantiate a graph.
class instantiate_options {
public:
    /// Each launch first frees what the one before allocated and left. A graph needs this to be
    /// launched twice if a buffer that was allocated in its capture outlived the capture.
    /// Sets `cushim_instantiate_options::auto_free_on_launch`.
    instantiate_options &auto_free_on_launch() noexcept { return options_.auto_free_on_launch = 1, *this; }
    /// Each kernel runs with the priority that it was captured with, and not with the launching
    /// stream's. Sets `cushim_instantiate_options::use_node_priority`.
    instantiate_options &use_node_priority() noexcept { return options_.use_node_priority = 1, *this; }
    /// Kernels may launch the graph, once it has been uploaded.
    /// Sets `cushim_instantiate_options::device_launch`.
    instantiate_options &device_launch() noexcept { return options_.device_launch = 1, *this; }

    /// The `cushim_instantiate_options` that these make, for the C API.
    const cushim_instantiate_options *get() const noexcept { return &options_; }

private:
    cushim_instantiate_options options_ = CUSHIM_INIT(cushim_instantiate_options);
};

class graph_exec;

/// A graph that something else owns.
class graph_ref
    : public detail::handle_ref<cushim_graph, CUgraph_st, cushim_graph_raw, cushim_graph_context> {
public:
    using handle_ref::handle_ref;

    /// How many nodes there are. Unless `out` is empty, it gets them, in no promised order.
    /// Calls `cushim_graph_nodes`.
    size_t nodes(host_span<node> out = {}, caller at = {}) const {
        return detail::result<size_t>(at, cushim_graph_nodes, get(), out.size(), out.data());
    }
    /// Writes the graph to a file, replacing it, in Graphviz's DOT language.
    /// Calls `cushim_graph_write_dot`.
    void write_dot(const char *path, caller at = {}) const {
        check(cushim_graph_write_dot(get(), path), at);
    }
    /// Makes the graph ready to launch. Calls `cushim_graph_instantiate`.
    [[nodiscard]] inline graph_exec instantiate(caller at = {}) const;
    /// Makes the graph ready to launch, with options. Calls `cushim_graph_instantiate_with`.
    [[nodiscard]] inline graph_exec instantiate_with(const instantiate_options &options,
                                                     caller at = {}) const;
};

/// A description of work, from a capture. A borrowed graph must outlive its executables too.
class graph
    : public detail::handle_owner<graph, graph_ref, cushim_graph_borrow, cushim_graph_adopt,
                                  cushim_graph_into_raw, cushim_graph_destroy, context_ref> {
public:
    using handle_owner::handle_owner;
};

/// An executable graph that something else owns.
class graph_exec_ref
    : public detail::handle_ref<cushim_graph_exec, CUgraphExec_st, cushim_graph_exec_raw,
                                cushim_graph_exec_context> {
public:
    using handle_ref::handle_ref;

    /// Sends the graph to the device now, so that its first launch is as quick as later ones.
    /// Calls `cushim_graph_exec_upload`.
    void upload(stream_ref stream, caller at = {}) const {
        check(cushim_graph_exec_upload(get(), stream.get()), at);
    }
    /// Queues the whole graph. What it uses must stay allocated until it has finished.
    /// Calls `cushim_graph_exec_launch`.
    void launch(stream_ref stream, caller at = {}) const {
        check(cushim_graph_exec_launch(get(), stream.get()), at);
    }

    /// Makes later launches do the work of `work`, which has the same shape as the original.
    /// Calls `cushim_graph_exec_update`.
    [[nodiscard]] update_result update(graph_ref work, caller at = {}) const {
        return outcome(at, cushim_graph_exec_update, work.get());
    }
    /// Makes later launches run this launch at `target`, a kernel node of the original graph.
    /// Calls `cushim_graph_exec_update_kernel`.
    template <class... Args>
    [[nodiscard]] update_result update_kernel(node target, const kernel_ref<Args...> &kernel,
                                              const detail::config_here &shape,
                                              const detail::given<Args> &...args) const {
        detail::addresses<Args...> all(args...);
        return outcome(shape.at, cushim_graph_exec_update_kernel, target, kernel.get(), shape.config,
                       &all.list[0], sizeof...(Args));
    }
    /// `update_kernel` with the address of each argument. Only their number is checked.
    /// Calls `cushim_graph_exec_update_kernel`.
    [[nodiscard]] update_result update_kernel_raw(node target, any_kernel_ref kernel,
                                                  const launch_config &config, argument_list args,
                                                  caller at = {}) const {
        return outcome(at, cushim_graph_exec_update_kernel, target, kernel.get(), &config,
                       args.data(), args.size());
    }
    /// `update_kernel` with a list of arguments that was built at run time.
    /// Calls `cushim_graph_exec_update_kernel_list`.
    [[nodiscard]] update_result update_kernel_list(node target, any_kernel_ref kernel,
                                                   const launch_config &config, arguments_ref args,
                                                   caller at = {}) const {
        return outcome(at, cushim_graph_exec_update_kernel_list, target, kernel.get(), &config,
                       args.get());
    }

private:
    template <class Function, class... Args>
    update_result outcome(caller at, Function function, Args... args) const {
        // A failure that a trap takes must not read as applied.
        int out = CUSHIM_UPDATE_REFUSED_OTHER;
        check(function(get(), args..., &out), at);
        return update_result(out);
    }
};

/// A graph that is ready to launch. It may be updated or destroyed while earlier launches run.
class graph_exec
    : public detail::handle_owner<graph_exec, graph_exec_ref, cushim_graph_exec_borrow,
                                  cushim_graph_exec_adopt, cushim_graph_exec_into_raw,
                                  cushim_graph_exec_destroy, context_ref> {
public:
    using handle_owner::handle_owner;
};

inline graph_exec graph_ref::instantiate(caller at) const {
    return graph_exec(detail::result<cushim_graph_exec *>(at, cushim_graph_instantiate, get()));
}

inline graph_exec graph_ref::instantiate_with(const instantiate_options &options, caller at) const {
    return graph_exec(
        detail::result<cushim_graph_exec *>(at, cushim_graph_instantiate_with, get(), options.get()));
}

inline graph stream_ref::end_capture(caller at) const {
    return graph(detail::result<cushim_graph *>(at, cushim_stream_end_capture, get()));
}

template <class Record>
graph stream_ref::capture(Record &&record, caller at) const {
    if (int status = cushim_stream_begin_capture(get(), CUSHIM_CAPTURE_MODE_THREAD_LOCAL)) {
        check(status, at);
        return {};
    }
    struct ender {
        cushim_stream *capturing;
        ~ender() {
            cushim_graph *unfinished = nullptr;
            if (capturing) cushim_stream_end_capture(capturing, &unfinished);
            cushim_graph_destroy(unfinished);
        }
    } on_failure{get()};
    record();
    // A failure here may come before the driver has ended the capture, so the guard tries again.
    graph captured = end_capture(at);
    if (captured) on_failure.capturing = nullptr;
    return captured;
}

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
