/* Marks the names that the shared library exports. */
#ifndef REFCNN_EXPORT_H
#define REFCNN_EXPORT_H

#if defined(_WIN32)
#if defined(REFCNN_BUILDING) && defined(REFCNN_SHARED)
#define REFCNN_API __declspec(dllexport)
#else
#define REFCNN_API
#endif
#else
#define REFCNN_API __attribute__((visibility("default")))
#endif

#endif
