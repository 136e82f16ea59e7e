# SPDX-License-Identifier: MIT

# The virtual Mac's own tests.
if not meson.is_cross_build() and not get_option('vm').disabled()
  foreach group : ['Host', 'Guest', 'Mistakes', 'Leaks']
    test('rig-' + group.to_lower(), find_program('/usr/bin/python3'),
         args: [files('rig_test.py'), group], suite: 'vm', timeout: 1800)
  endforeach
endif
