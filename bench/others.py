"""Write architectures that are not in the zoo, as case folders: python bench/others.py OUT_DIR [NAME...].

They show whether what is measured on the zoo carries over.
"""

import keras
import numpy as np
import zoo
from keras import applications, layers
from zoo import Builder, Built, application, floats


def birnn(rng: np.random.Generator) -> Built:
    x = frames = keras.Input((100, 80), name="frames")
    x = layers.Bidirectional(layers.GRU(192, return_sequences=True))(x)
    x = layers.Bidirectional(layers.LSTM(100))(x)
    return keras.Model(frames, layers.Dense(30)(x)), floats(rng, "frames", 100, 80)


def vit(rng: np.random.Generator) -> Built:
    x = image = keras.Input((224, 224, 3), name="image")
    x = zoo.Positions()(layers.Reshape((196, 192))(layers.Conv2D(192, 16, 16)(x)))
    for _ in range(6):
        normal = layers.LayerNormalization()(x)
        x = x + layers.MultiHeadAttention(3, 64)(normal, normal)
        x = x + layers.Dense(192)(layers.Dense(768, activation="gelu")(layers.LayerNormalization()(x)))
    return keras.Model(image, layers.Dense(100)(layers.GlobalAveragePooling1D()(x))), floats(rng, "image", 224, 224, 3)


def tcn(rng: np.random.Generator) -> Built:
    x = wave = keras.Input((4000, 1), name="wave")
    x = layers.Conv1D(50, 9, strides=2, padding="same", activation="relu")(x)
    for rate in (1, 2, 4, 8, 16, 32):
        x = x + layers.Conv1D(50, 1)(layers.Conv1D(70, 3, padding="causal", dilation_rate=rate, activation="relu")(x))
    return keras.Model(wave, layers.Dense(12)(layers.GlobalMaxPooling1D()(x))), floats(rng, "wave", 4000, 1)


def decoder(rng: np.random.Generator) -> Built:
    x = z = keras.Input((8, 8, 128), name="z")
    for width, size in ((96, 3), (64, 4), (40, 3)):
        x = layers.LeakyReLU()(layers.GroupNormalization(8)(layers.Conv2DTranspose(width, size, 2, "same")(x)))
    x = layers.Conv2D(24, 5, padding="same", activation="elu")(layers.UpSampling2D(interpolation="bilinear")(x))
    return keras.Model(z, layers.Conv2D(3, 3, padding="same", activation="tanh")(x)), floats(rng, "z", 8, 8, 128)


MODELS: dict[str, Builder] = {
    "convnext_tiny": application(applications.ConvNeXtTiny, scale=255),
    "densenet121": application(applications.DenseNet121),
    "efficientnet_v2": application(applications.EfficientNetV2B0, scale=255),
    "inception_v3": application(applications.InceptionV3, 299),
    "mobilenet_v1": application(applications.MobileNet),
    "mobilenet_v3": application(applications.MobileNetV3Large, scale=255),
    "nasnet": application(applications.NASNetMobile),
    "resnet50v2": application(applications.ResNet50V2),
    "vgg16": application(applications.VGG16),
    "xception": application(applications.Xception, 299),
    "birnn": birnn,
    "decoder": decoder,
    "tcn": tcn,
    "vit": vit,
}

if __name__ == "__main__":
    zoo.main({name: (builder, 1) for name, builder in MODELS.items()})
