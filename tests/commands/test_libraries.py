"""`ferry compile --emit static|shared`: libraries that C programs link and call."""

import re
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import Program, assert_close, assert_identical, random, run_text

from benchmarks.c_caller import FERRY, FOREIGN, HOST, Caller, c_compiler, emulator

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/aot"
UNSUPPORTED_CPU = 7

NEGATE = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = stablehlo.negate %x : tensor<4xf32>
  return %y : tensor<4xf32>
}"""


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, f"{command[0]} exited with {done.returncode}: {done.stdout}{done.stderr}"
    return done.stdout


def save(folder, text, name="program.mlir"):
    (folder / name).write_text(text)
    return folder / name


def compile_to(path, text, *options):
    output_of(FERRY, "compile", save(path.parent, text), "-o", path, *options)
    return path


def run_c(folder, source, *link):
    output_of(*c_compiler(), save(folder, source, "main.c"), *link, "-lm", "-o", folder / "main")
    return output_of(folder / "main", cwd=folder)


def symbols(library, *options):
    return set(output_of("llvm-nm-22", "--just-symbol-name", *options, library).split()) - {"model.o:"}


def exported(function, *inputs):
    """With LAPACK's custom calls, which become routines of the library."""
    flat = jax.jit(lambda *arrays: jax.tree.leaves(function(*arrays)))
    return jax.export.export(flat, platforms=["cpu"])(*inputs).mlir_module()


@pytest.fixture(scope="module")
def mixture():
    """Threads, work on weights, a loop, calls of libm, narrow types and each kind of routine, and XLA's results."""
    weights = random((70, 90))

    def function(x, a, half, index, flag):
        product = jax.nn.softmax(x @ weights)
        state = jax.lax.fori_loop(0, 5, lambda i, s: jnp.tanh(s @ a) + i, a[:3])
        square = a @ a.T + 10 * jnp.eye(len(a))
        return (
            product,
            x * jnp.tanh(jnp.dot(weights, weights.T))[0],
            state,
            jnp.sin(x[:2] * 2**20) + jnp.fmod(x[0] * 2**30, 3),
            (half * half).astype(jnp.bfloat16),
            x[index].T,
            jnp.where(flag, jnp.argsort(x[0]), 0),
            jnp.fft.rfft(x[:5]),
            jnp.linalg.solve(square, a),
            jnp.linalg.cholesky(square),
            jnp.linalg.qr(a, "r") ** 2,
            jnp.linalg.eigvalsh(square),
            jnp.linalg.pinv(a[:7]),
            jnp.sort(abs(jnp.linalg.eigvals(a))),
            jnp.zeros((0, 3)),
        )

    inputs = [random((300, 70)), random((20, 20), "f64"), random(37, "f16"), np.array([5, 0, 299]), np.array(True)]
    return exported(function, *inputs), inputs, [np.asarray(x) for x in jax.jit(function)(*inputs)]


@pytest.mark.parametrize("suffix", [".so", ".a"])
def test_gives_the_bits_of_the_jit(tmp_path, mixture, suffix):
    text, inputs, want = mixture
    got = Caller(save(tmp_path, text), suffix=suffix).results(inputs, want)
    assert_close(got, want)
    assert [x.tobytes() for x in got] == [x.tobytes() for x in run_text(text, inputs)]


@pytest.mark.parametrize("suffix", [".so", ".a"])
def test_runs_on_the_other_architecture(tmp_path, mixture, suffix):
    text, inputs, want = mixture
    assert_close(Caller(save(tmp_path, text), architecture=FOREIGN, suffix=suffix).results(inputs, want), want)


@pytest.mark.parametrize(
    ("architecture", "cpu", "enough", "too_old"),
    [
        ("x86_64", "x86-64-v2", "Nehalem", "core2duo"),
        ("x86_64", "x86-64-v3", "Haswell", "Nehalem"),
        ("x86_64", "x86-64-v4", None, "Haswell"),  # QEMU has no AVX-512
        ("aarch64", "neoverse-n1", "neoverse-n1", "cortex-a53"),
    ],
)
def test_a_cpu_runs_it_or_gets_an_error(tmp_path, mixture, architecture, cpu, enough, too_old):
    text, inputs, want = mixture
    caller = Caller(save(tmp_path, text), "--cpu", cpu, architecture=architecture)
    if enough:
        caller.command = [*emulator(architecture, enough), caller.command[-1]]
        assert_close(caller.results(inputs, want), want)
    caller.command = [*emulator(architecture, too_old), caller.command[-1]]
    with pytest.raises(RuntimeError, match=f"(?s)status {UNSUPPORTED_CPU}: .*lacks instructions"):
        caller.results(inputs, want)


@pytest.mark.parametrize("cpu", ["Nehalem", "Haswell"])
def test_by_default_it_runs_on_an_old_cpu(tmp_path, mixture, cpu):
    text, inputs, want = mixture
    caller = Caller(save(tmp_path, text), architecture="x86_64")
    caller.command = [*emulator("x86_64", cpu), caller.command[-1]]
    assert_close(caller.results(inputs, want), want)


@pytest.mark.parametrize("cpu", ["cortex-a53", "neoverse-n1"])
def test_quantized_products_with_and_without_sdot(tmp_path, cpu):
    x, weights = random((5, 128)), random((128, 64), seed=1)
    flags = "--quantize=int8", "--quantize-activations"
    caller = Caller(save(tmp_path, Program(lambda x: x @ weights, x).text), *flags, architecture="aarch64")
    assert "sdot" in output_of("llvm-objdump-22", "-d", caller.library)
    caller.command = [*emulator("aarch64", cpu), caller.command[-1]]
    [got] = caller.results([x], [x @ weights])
    assert 1e-4 < np.linalg.norm(got - x @ weights) / np.linalg.norm(got) < 0.02


def test_a_static_library_links_with_musl(tmp_path, mixture):
    text, inputs, want = mixture
    caller = Caller(save(tmp_path, text), "--target", f"{HOST}-linux-musl", suffix=".a")
    source = ROOT / "benchmarks/call_library.c"
    output_of("musl-gcc", "-static", source, "-I", tmp_path, caller.library, "-o", caller.command[0])
    assert_close(caller.results(inputs, want), want)


@pytest.mark.parametrize("file", ["libmodel.so", "libmodel.a"])
def test_a_backtrace_passes_through_a_run(tmp_path, file):
    library = compile_to(tmp_path / file, Program(jnp.exp, random(1 << 20)).text)
    source = r"""#include <execinfo.h>
      #include <stdio.h>
      #include "model.h"
      static void* outermost;
      static void Lend(void* pool, ferry_run_task task, void* job, int count) {
        void* frames[99];
        printf("%d", frames[backtrace(frames, 99) - 1] == outermost);
        for (int i = 0; i < count; ++i) task(job, i);
      }
      static float x[1 << 20], y[1 << 20];
      int main(void) {
        void* frames[99];
        outermost = frames[backtrace(frames, 99) - 1];
        return model_run((const void*[]){x}, (void*[]){y}, &(ferry_run_options){.threads = 2, .parallel_for = Lend});
      }"""
    assert run_c(tmp_path, source, library, "-Wno-unused-parameter", "-Wl,-rpath,$ORIGIN") == "1"


def test_converts_every_f16_without_an_instruction_for_it(tmp_path):
    halves = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        wide = halves.astype(np.float32)
        ties = (wide + np.roll(wide, 1)) / 2
        singles = np.concatenate([wide, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), [np.float32(65520)]])
        want = [wide, singles.astype(np.float16)]
    text = Program(lambda h, s: (h.astype(np.float32), s.astype(np.float16)), halves, singles).text
    caller = Caller(save(tmp_path, text), "--cpu", "x86-64-v2", architecture="x86_64")
    with np.errstate(invalid="ignore"):  # Signalling NaNs
        assert_identical(caller.results([halves, singles], want), want)


@pytest.mark.parametrize("file", ["libmodel.so", "libmodel.a"])
def test_holds_and_shows_only_what_it_must(tmp_path, file):
    library = compile_to(tmp_path / file, Program(jnp.fft.fft, random(64, "c64")).text, "--cpu=native")
    assert symbols(library, "--extern-only", "--defined-only") == {
        f"model_{name}" for name in ("run", "error", "scratch_bytes", "parallel_for", "signature")
    }
    routines = [name for name in symbols(library) if re.search("_(baseline|avx2|avx512)$", name)]
    assert len(routines) == 1 and routines[0].startswith("ferry_fft_f32")
    tiny = compile_to(tmp_path / file, NEGATE, "--cpu=native")
    unwind_tables = re.findall(r"eh_frame\S* +\w+ +\w+ \w+ (\w+)", output_of("llvm-readelf-22", "-SW", tiny))
    assert tiny.stat().st_size - sum(int(size, 16) for size in unwind_tables) < 32 << 10


def test_a_shared_library_needs_only_the_c_library_and_survives_strip(tmp_path):
    caller = Caller(save(tmp_path, NEGATE))
    needed = re.findall(r"NEEDED.*\[(.*)\.so", output_of("llvm-readelf-22", "--dynamic", caller.library))
    assert sorted(needed) == ["libc", "libm", "libpthread"]
    output_of("llvm-strip-22", caller.library)
    x = random(4)
    assert_identical(caller.results([x], [x]), [-x])


@pytest.mark.parametrize("file", ["libmodel.so", "libmodel.a"])
def test_the_same_input_gives_the_same_bytes(tmp_path, mixture, file):
    files = []
    for folder in (tmp_path / "one", tmp_path / "another"):
        folder.mkdir()
        compile_to(folder / file, mixture[0])
        files.append([(folder / name).read_bytes() for name in (file, "model.h")])
    assert files[0] == files[1]


def test_allocates_nothing_with_scratch_and_one_thread(tmp_path, mixture):
    library = compile_to(tmp_path / "libmodel.a", mixture[0])
    # Whatever else it imports may allocate, lock or enter the kernel, and is made to abort.
    harmless = re.compile(r"mem(cpy|move|set)|(sin|cos|fmod|fma|ldexp|ilogb)f?|getauxval|__stack_chk_guard")
    forbidden = [name for name in symbols(library, "--undefined-only") if not harmless.fullmatch(name)]
    assert "aligned_alloc" in forbidden and "syscall" in forbidden
    source = """
        #include <stdlib.h>
        #include "model.h"
        static char scratch[MODEL_SCRATCH_BYTES(1)];
        static double memory[MODEL_INPUT_COUNT + MODEL_OUTPUT_COUNT][1 << 15];
        void Trap(void) { __builtin_trap(); }
        int main(void) {
          void* arrays[MODEL_INPUT_COUNT + MODEL_OUTPUT_COUNT];
          for (int i = 0; i < MODEL_INPUT_COUNT + MODEL_OUTPUT_COUNT; ++i) arrays[i] = memory[i];
          for (int i = 0; i < MODEL_INPUT_ARRAYS_1_ELEMENTS; ++i) memory[MODEL_INPUT_ARRAYS_1][i] = i * i % 11;
          const ferry_run_options options = {.scratch = scratch, .scratch_bytes = model_scratch_bytes(1), .threads = 1};
          _Exit(model_run((const void**)arrays, arrays + MODEL_INPUT_COUNT, &options));
        }"""
    output_of("llvm-objcopy-22", *(f"--redefine-sym={name}=Trap" for name in forbidden), library)
    run_c(tmp_path, source, library)


def test_a_run_flushes_subnormals_only_if_asked(tmp_path):
    library = compile_to(tmp_path / "libmodel.a", Program(lambda x: x * 0.5, np.zeros(1 << 20, np.float32)).text)
    source = """
        #include "model.h"
        static float x[1 << 20], y[1 << 20];
        static void InTurn(void* pool, ferry_run_task task, void* job, int count) {
          (void)pool;
          while (count-- > 0) task(job, count);
        }
        int main(void) {
          const void* inputs[] = {x};
          void* outputs[] = {y};
          for (int i = 0; i < 1 << 20; ++i) x[i] = 0x1p-126f;
          for (int turn = 0; turn < 5; ++turn) {
            const ferry_run_options options = {
                .threads = 4, .parallel_for = turn & 2 ? InTurn : 0, .flush_subnormals = turn & 1};
            if (model_run(inputs, outputs, &options)) return 1;
            for (int i = 0; i < 1 << 20; ++i) {
              if (y[i] != (turn & 1 ? 0 : 0x1p-127f)) return 2;
            }
          }
        }"""
    run_c(tmp_path, source, library)


def test_several_models_share_a_program_and_a_pool(tmp_path):
    x = np.zeros(1 << 18, np.float32)
    first = compile_to(tmp_path / "libfirst.a", Program(lambda x: jnp.sort(x + 1), x).text)
    second = compile_to(tmp_path / "second-model.a", Program(lambda x: jnp.sort(x * 3), x).text)
    source = """
        #include <dirent.h>
        #include <stdio.h>
        #include "first.h"
        #include "second_model.h"
        static float x[1 << 18] = {-5}, y[1 << 18];
        int main(void) {
          void *to_x = x, *to_y = y;
          ferry_run_options options = {.threads = 3};
          if (first_run((const void**)&to_x, &to_y, &options)) return 1;
          options.parallel_for = first_parallel_for;
          if (second_model_run((const void**)&to_y, &to_x, &options)) return 1;
          int entries = 0;
          DIR* threads = opendir("/proc/self/task");
          while (readdir(threads)) ++entries;
          printf("%g %g on %d threads", x[0], x[1], entries - 2);
        }"""
    assert run_c(tmp_path, source, first, second) == "-12 3 on 3 threads"


def test_can_be_unloaded_and_forked_while_it_has_threads(tmp_path):
    compile_to(tmp_path / "libmodel.so", Program(jnp.cos, np.zeros(1 << 18, np.float32)).text)
    source = """
        #include <dlfcn.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        #include "model.h"
        static float x[1 << 18], y[1 << 18];
        static int Fails(void* library) {
          const ferry_run_options options = {.threads = 3};
          __typeof__(model_run)* run = dlsym(library, "model_run");
          y[77] = 0;
          return run((const void*[]){x}, (void*[]){y}, &options) || y[77] != 1;
        }
        int main(void) {
          for (int round = 0, status; round < 10; ++round) {
            void* library = dlopen("./libmodel.so", RTLD_NOW);
            if (Fails(library)) return 1;
            if (fork() == 0) exit(Fails(library));
            if (wait(&status) < 0 || status != 0 || Fails(library) || dlclose(library)) return 1;
          }
          printf("%s", dlopen("./libmodel.so", RTLD_NOW | RTLD_NOLOAD) ? "loaded" : "gone");
        }"""
    assert run_c(tmp_path, source) == "gone"


def test_updates_a_donated_input_in_place(tmp_path):
    step = jax.jit(lambda state: state.at[1].add(state[0]), donate_argnums=0)
    text = jax.export.export(step, platforms=["cpu"])(np.zeros(999, np.float32)).mlir_module()
    library = compile_to(tmp_path / "libmodel.a", text)
    assert "may have the address of input 0" in (tmp_path / "model.h").read_text()
    source = """
        #include <stdio.h>
        #include "model.h"
        int main(void) {
          float state[999] = {2}, copy[999];
          int code = model_run((const void*[]){state}, (void*[]){state}, NULL);
          code |= model_run((const void*[]){state}, (void*[]){copy}, NULL);
          printf("%d: %g %g", code, state[1], copy[1]);
        }"""
    assert run_c(tmp_path, source, library) == "0: 2 4"


def test_the_header_keeps_any_name_as_text(tmp_path):
    names = ['*/ \\"??/\\0Aint oops;\\\\', "x", "x_bytes", "count", "3", "w['a']", "w.a", "größe", "$name", ""]
    parameters = ", ".join(f'%p{i}: tensor<2x{i}xbf16> loc("{name}")' for i, name in enumerate(names))
    compile_to(tmp_path / "m.a", f"func.func @main({parameters}) {{ return }}")
    source = """
        #include <stdio.h>
        #include "m.h"
        int main(void) {
          for (const ferry_run_array* input = m_inputs; input->name; ++input) printf("%s|", input->name);
          printf("%d %d %d ", M_INPUT_X, M_INPUT_2_BYTES, M_INPUT_COUNT);
          printf("%s %d", m_inputs[9].type, (int)m_inputs[7].shape[1]);
          return 0;
        }"""
    want = "|".join(['*/ "??/\nint oops;\\', *names[1:], "1 8 10 bf16 7"])
    for language in (["-std=c99"], ["-xc++", "-std=c++11"]):
        output_of(*c_compiler(), *language, "-pedantic", save(tmp_path, source, "main.c"), "-o", tmp_path / "main")
        assert output_of(tmp_path / "main") == want


def test_takes_the_shapes_of_a_polymorphic_program(tmp_path):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 3"), np.float32)
    (tmp_path / "program").write_bytes(jax.export.export(jax.jit(lambda x: x.sum(0)))(spec).serialize())
    x = random((5, 3))
    assert_close(Caller(tmp_path / "program", "--shape", "0=5x3").results([x], [x[0]]), [x.sum(0)])


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["-o", "libm.so", "--name", "a b"], 2, "'a b' is not a C identifier"),
        (["-o", "lib3d.so"], 1, "'3d' is not a C identifier; give the library a --name"),
        (["-o", "libm.so", "--emit", "dynamic"], 2, "is not executable, static or shared"),
        (["-o", "libm.so", "--target", "riscv64-linux-gnu"], 1, "the targets are"),
        (["-o", "libm.so", "--target", "aarch64-apple-darwin"], 1, "the targets are"),
        (["-o", "libm.so", "--target", "aarch64", "--cpu", "haswell"], 1, "not one of LLVM's names"),
        (["-o", "libm.so", "--device", "cuda"], 1, "a library runs on a CPU"),
        (["-o", "missing/libm.so"], 1, "cannot write missing/libm.so"),
        (["-o", "program.mlir", "--emit", "static"], 1, "it is also the program"),
        (["-o", "m.h", "--emit", "static"], 1, "it is also the header"),
        (["-o", "libmine.a"], 1, "cannot write mine.h: a file that Ferry did not make"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_no_file(tmp_path, options, status, message):
    files = {"program.mlir": NEGATE, "mine.h": "int mine;"}
    for name, text in files.items():
        save(tmp_path, text, name)
    done = subprocess.run([FERRY, "compile", "program.mlir", *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status and message in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_the_examples_build_with_cmake_and_are_clean_under_address_sanitizer(tmp_path):
    package = f"""
        add_executable(Ferry::ferry_cli IMPORTED)
        set_target_properties(Ferry::ferry_cli PROPERTIES IMPORTED_LOCATION "{FERRY}")
        include("{ROOT}/integrations/cmake/FerryLibrary.cmake")"""
    save(tmp_path, package, "FerryConfig.cmake")
    build, flags = tmp_path / "a build", "-DCMAKE_C_FLAGS=-fsanitize=address,undefined -fno-sanitize-recover=all"
    output_of("cmake", "-S", EXAMPLES, "-B", build, f"-DFerry_DIR={tmp_path}", "-DCMAKE_C_COMPILER=clang-22", flags)
    output_of("cmake", "--build", build)
    readings = output_of(build / "read_digits", input=(ROOT / "examples/digits/images.txt").read_text())
    assert [line[0] for line in readings.splitlines()] == list("3141592")
    assert output_of(build / "balance").endswith("The pendulum stands.\n")


def test_a_c_program_fits_an_ode_by_the_gradient_of_a_forward_export_with_libc_alone(tmp_path):
    output_of(FERRY, "compile", EXAMPLES / "misfit.mlir", "--gradient", "rates", "-o", tmp_path / "libmisfit.a")
    program = tmp_path / "fit_rates"
    output_of("clang-22", "-I", tmp_path, EXAMPLES / "fit_rates.c", tmp_path / "libmisfit.a", "-o", program)
    assert re.findall(r"NEEDED.*\[(.*)\]", output_of("readelf", "-d", program)) == ["libc.so.6"]
    assert output_of(program).endswith("It is 0.0000 with the rates 1.10, 0.40, 0.30 and 0.80.\n")
