# SPDX-License-Identifier: MIT
provider = []
provider_option = get_option('onnxruntime').require(
  onnxruntime_dep.found() and protobuf_dep.found(),
  error_message: 'the provider needs -Donnx, and the headers of ONNX Runtime 1.24 or later')
xxhash_dep = dependency('libxxhash', version: '>= 0.8', required: provider_option)
if not xxhash_dep.found()
  subdir_done()
endif

# It holds the compiler and the runtime, and reads no file of ONNX, so it needs no protobuf.
# A wheel would put a shared_module() apart from the other libraries.
provider = shared_library('ane-onnxruntime',
  files('api.cpp', 'disk_cache.cpp', 'kernel.cpp', 'partition.cpp', 'provider.cpp'),
  cpp_args: version_define,
  dependencies: [importer_dep, runtime_dep, onnxruntime_dep, xxhash_dep,
                 dependency('jsoncpp', include_type: 'system')],
  # The emulator's threads may outlive the last session.
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'provider.map',
              '-Wl,--build-id', '-Wl,-z,nodelete'],
  link_depends: 'provider.map',
  install: true,
)
