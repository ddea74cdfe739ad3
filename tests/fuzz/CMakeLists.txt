lastbit_sanitized_objects(plugin.planted.objects planted.cu)
lastbit_plugin(plugin.planted planted ${PROJECT_BINARY_DIR}/plugins plugin.planted.objects)
