# SPDX-License-Identifier: MIT
if meson.is_cross_build()
  subdir_done()
endif

test('doctor', cli_python, args: ['-B', files('staged_test.py')], env: client_env,
     depends: ane_tool, suite: 'sanitize', timeout: 600)

if get_option('vm').disabled()
  subdir_done()
endif
# The bindings and examples share these boots.
foreach soc, suites : {
  't8103': ['api_test', 'examples_test.Examples', 'eiln_test.Eiln', 'guest_test.M1'],
  't6021': ['eiln_test.Eiln', 'guest_test.M2'],
}
  test('clients-' + soc, cli_vm, depends: sample_programs, suite: 'vm', timeout: 1800,
       args: ['--soc', soc, '--timeout', '900', '--target', 'client-programs',
              '--share', cli_samples, '--env', 'ANE_SAMPLES=' + cli_samples,
              '--env', 'PYTHONPATH=' + client_path, '--', 'python3', '-B', '-m', 'unittest', suites])
endforeach
