// Frames go from pinned memory to pool memory, through kernels on three streams, and back. Each
// frame's work is captured, patched into one executable graph and relaunched, and then verified.
#include <cstdio>
#include <cuda_shim.hpp>
#include <vector>

using numbers = cushim::buffer<unsigned>;

constexpr unsigned lanes = 3, per_lane = 1 << 14, size = lanes * per_lane, frames = 4;

static unsigned input(unsigned frame, unsigned index) { return index * 2654435761u + frame; }

class pipeline {
public:
    pipeline(cushim::context_ref context, const char *ptx) : main_(context), barrier_(context) {
        auto module = cushim::module::load_file(context, ptx);
        add_ = module.kernel<unsigned *, unsigned, unsigned>("add");
        mix_ = module.kernel<unsigned *, const unsigned *, unsigned, unsigned>("mix");
        for (auto &lane : lanes_) lane = cushim::stream(context);

        // Pool memory is allocated before the capture, and the graph only uses it.
        cushim::pool pool(context);
        frame_ = numbers::pooled_in(pool, main_, size);
        state_ = numbers::pooled_in(pool, main_, size);
        staged_ = numbers::pinned(context, size);
        result_ = numbers::pinned(context, size);
        main_.fill_async(state_, 0);
    }

    // state = 31 * state + (input + lane + frame) + frame
    cushim::host_span<const unsigned> process(unsigned frame) {
        auto staged = staged_.host_data();
        for (unsigned i = 0; i < size; i++) staged[i] = input(frame, i);

        auto graph = main_.capture([&] { issue(frame); });
        if (!exec_ || exec_.update(graph) != cushim::update_result::applied) {
            exec_ = graph.instantiate();
            instantiations++;
        }
        exec_.launch(main_);
        main_.synchronize();
        return result_.host_data();
    }

    unsigned instantiations = 0;

private:
    void issue(unsigned frame) {
        main_.copy_async(frame_, staged_);
        barrier_.wait(lanes_, {main_});
        for (unsigned lane = 0; lane < lanes; lane++) {
            auto part = frame_.slice(lane * per_lane, per_lane);
            auto config = cushim::launch_config::for_elements(per_lane, 256);
            add_.launch(lanes_[lane], config, part.ptr(), lane + frame, per_lane);
        }
        barrier_.wait({main_}, lanes_);
        auto config = cushim::launch_config::for_elements(size, 256);
        mix_.launch(main_, config, state_.ptr(), frame_.ptr(), frame, size);
        main_.copy_async(result_, state_);
    }

    cushim::stream main_, lanes_[lanes];
    cushim::barrier barrier_;
    cushim::kernel<unsigned *, unsigned, unsigned> add_;
    cushim::kernel<unsigned *, const unsigned *, unsigned, unsigned> mix_;
    numbers frame_, state_, staged_, result_;
    cushim::graph_exec exec_;
};

int main(int argc, char **argv) try {
    cushim::device gpu(0);
    pipeline work(gpu.primary_context(), argc > 1 ? argv[1] : "kernels/kernels.ptx");

    std::vector<unsigned> expected(size);
    for (unsigned frame = 0; frame < frames; frame++) {
        auto result = work.process(frame);
        for (unsigned i = 0; i < size; i++) {
            expected[i] = 31 * expected[i] + input(frame, i) + i / per_lane + 2 * frame;
            if (result[i] == expected[i]) continue;
            std::fprintf(stderr, "frame %u has %u at %u, not %u\n", frame, result[i], i, expected[i]);
            return 1;
        }
    }
    std::printf("%s: %u frames of %u numbers are right; graphs instantiated: %u\n",
                gpu.name().c_str(), frames, size, work.instantiations);
    return 0;
} catch (const cushim::error &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
