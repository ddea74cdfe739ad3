lastbit_sanitized_objects(plugin.planted.objects planted.cu)
lastbit_plugin(plugin.planted planted ${PROJECT_BINARY_DIR}/plugins plugin.planted.objects)

lastbit_plugin(plugin.changing changing ${PROJECT_BINARY_DIR}/plugins lastbit_headers)
target_sources(plugin.changing PRIVATE changing.c)
