# SPDX-License-Identifier: MIT
if meson.is_cross_build()
  subdir_done()
endif

fw_harness = meson.project_source_root() / 'tests/cli'
fw_env = cli_env + {'PYTHONPATH': fw_harness + ':' + meson.project_source_root()}
foreach name : ['table', 'decode', 'script']
  test('fw-' + name, cli_python, args: ['-B', files(name + '_test.py')], env: fw_env,
       depends: ane_tool, suite: name == 'table' ? [] : ['sanitize'], timeout: 600)
endforeach

if lab_has_images
  fixed_hash = shared_module('fixed-hash', 'fixed_hash.c', build_by_default: false)
  test('fw-image', cli_python, args: ['-B', files('image_test.py')],
       env: fw_env + {'ANE_FIXED_HASH': fixed_hash.full_path()}, depends: [ane_tool, fixed_hash],
       suite: 'sanitize', timeout: 600)
endif

if not get_option('vm').disabled()
  test('fw-t6021', cli_vm, depends: sample_programs, suite: 'vm', timeout: 1800,
       args: ['--soc', 't6021', '--timeout', '900', '--share', cli_samples,
              '--env', 'ANE_SAMPLES=' + cli_samples, '--env', 'PYTHONPATH=' + fw_harness,
              '--', 'python3', '-B', files('driver_test.py')])
endif
