// NVRTC's API over g++: a "cubin" is a shared library that only the test driver can load.
#include <dlfcn.h>
#include <nvrtc.h>
#include <unistd.h>

#include "doubles.h"

struct _nvrtcProgram {
    std::string source, log, image;
};

namespace compiler {
namespace {

std::string read_all(FILE* file) {
    std::string text;
    char part[1 << 14];
    for (size_t n; (n = fread(part, 1, sizeof part, file)) > 0;) text.append(part, n);
    return text;
}

// The folder of this library, which has device.h too.
std::string home() {
    Dl_info info;
    dladdr(reinterpret_cast<void*>(&home), &info);
    std::string file = info.dli_fname;
    return file.substr(0, file.rfind('/'));
}

std::string with_exports(const std::string& source) {
    const std::string keyword = "\nKERNEL ";
    std::string exports = "\n";
    for (size_t at = 0; (at = source.find(keyword, at)) != std::string::npos;) {
        at += keyword.size();
        exports += "HANDOFF_EXPORT(" + source.substr(at, source.find('(', at) - at) + ")\n";
    }
    return source + exports;
}

// The sanitisers' own libraries are left out, and the driver answers their calls. No loop may turn
// into a call to memset or memcpy, whose accesses would go unseen.
constexpr const char* COMMAND =
    "cd '%s' && g++ -std=c++17 -O1 -shared -fPIC -fno-plt -fvisibility=hidden -fno-gnu-unique -fno-strict-aliasing -fno-exceptions "
    "-fno-math-errno -fno-tree-loop-distribute-patterns -Wall -Wno-unknown-pragmas -Wno-parentheses "
    "-fsanitize=thread,alignment,bounds -fno-sanitize-recover=all --param tsan-instrument-func-entry-exit=0 "
    "-include '%s/device.h' source.cc -o image -nodefaultlibs '%s/libcuda.so.1' -lm -lc 2>&1";

}  // namespace
}  // namespace compiler

extern "C" {

nvrtcResult nvrtcVersion(int* major, int* minor) { return *major = 12, *minor = 0, NVRTC_SUCCESS; }
const char* nvrtcGetErrorString(nvrtcResult) { return "the test NVRTC failed"; }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return *count = 3, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetSupportedArchs(int* archs) { return archs[0] = 75, archs[1] = 80, archs[2] = 90, NVRTC_SUCCESS; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int, const char* const*, const char* const*) {
    *program = new _nvrtcProgram{source, "", ""};
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { return delete *program, NVRTC_SUCCESS; }

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int, const char* const*) {
    using namespace compiler;
    std::string folder = setting("TMPDIR", "/tmp") + "/handoff-nvrtc-XXXXXX";
    if (!mkdtemp(folder.data())) return NVRTC_ERROR_INTERNAL_ERROR;
    std::string source = folder + "/source.cc", image = folder + "/image";
    if (FILE* file = fopen(source.c_str(), "w")) {
        fputs(with_exports(program->source).c_str(), file);
        fclose(file);
    }
    if (FILE* output = popen(format(COMMAND, folder.c_str(), home().c_str(), home().c_str()).c_str(), "re")) {
        program->log = read_all(output);
        pclose(output);
    }
    if (FILE* file = fopen(image.c_str(), "r")) {
        std::string library = read_all(file);
        program->image = format("handoff test image %zu\n", library.size()) + library;
        fclose(file);
    }
    unlink(source.c_str());
    unlink(image.c_str());
    rmdir(folder.c_str());
    return program->image.empty() ? NVRTC_ERROR_COMPILATION : NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) { return *size = program->log.size() + 1, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return strcpy(log, program->log.c_str()), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) { return *size = program->image.size(), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) { return program->image.copy(image, std::string::npos), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) { return nvrtcGetCUBINSize(program, size); }
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* image) { return nvrtcGetCUBIN(program, image); }

}
