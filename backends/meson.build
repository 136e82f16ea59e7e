# SPDX-License-Identifier: MIT
# Only ONNX Runtime's headers are needed: it loads the provider, and the tool loads it.
onnxruntime_dep = dependency('', required: false)
onnxruntime_prefix = ''
prefixes = meson.is_cross_build() ? [] : ['/usr/local', '/usr']
# A wheel should hold the provider, but pip's ONNX Runtime comes without headers.
if get_option('wheel')
  prefixes += [package_python.get_variable('prefix'), 'conda-forge']
endif
if get_option('onnxruntime_dir') != ''
  prefixes = [get_option('onnxruntime_dir')]
endif
foreach prefix : get_option('onnxruntime').disabled() ? [] : prefixes
  if prefix == 'conda-forge' and not onnxruntime_dep.found()
    fetched = run_command(package_python, '-B', '-m', 'scripts.conda', 'onnxruntime', check: false,
                          env: {'PYTHONPATH': meson.project_source_root()})
    if fetched.returncode() != 0
      warning('Leaving out the provider for ONNX Runtime:', fetched.stderr().strip())
      break
    endif
    prefix = fetched.stdout().strip()
  endif
  foreach folder : ['include/onnxruntime/core/session', 'include/onnxruntime', 'include']
    headers = declare_dependency(compile_args: ['-isystem', prefix / folder])
    if (not onnxruntime_dep.found()
        and import('fs').exists(prefix / folder / 'onnxruntime_ep_c_api.h')
        and cpp.get_define('ORT_API_VERSION', prefix: '#include <onnxruntime_c_api.h>',
                           dependencies: headers).to_int() >= 24)
      onnxruntime_dep = headers
      onnxruntime_prefix = prefix
    endif
  endforeach
endforeach

subdir('onnxruntime')
