Collections:
  - Name: PROB
    Metadata:
      Training Data: [PASCAL VOC, COCO]
      Training Techniques: [AdamW, Muon, Gradient Clip, Exemplar Replay]
      Architecture: [ResNet, Vision Transformer, Deformable DETR]
    Paper:
      URL: https://arxiv.org/abs/2212.01424
      Title: 'PROB: Probabilistic Objectness for Open World Object Detection'
    README: projects/prob/README.md

Models:
  - Name: prob-dinov2-s-voc
    In Collection: PROB
    Config: configs/zoo/prob-dinov2-s-voc-t1.py
    Metadata:
      Training Data: PASCAL VOC 2007
      Training Resources: 2 CPU cores
      Epochs: 4
    Results:
      - Task: Object Detection
        Dataset: VOC 2007 test
        Source: Measured here
        Protocol: clean, 11-point
        Metrics:
          Known mAP: 82.3
      - Task: Open World Object Detection
        Dataset: 500 images of COCO val2017
        Source: Measured here
        Protocol: clean
        Metrics:
          Known mAP: 52.9
          Unknown recall: 43.4
    Weights: projects/prob/zoo/prob-dinov2-s-voc.safetensors

  - Name: prob-dinov2-s-voc-self-trained
    In Collection: PROB
    Config: configs/zoo/prob-dinov2-s-voc-self-trained-t1.py
    Metadata:
      Training Data: PASCAL VOC 2007
      Training Resources: 2 CPU cores
      Epochs: 3
    Results:
      - Task: Open World Object Detection
        Dataset: 287 images of COCO val2017, used for tuning
        Source: Measured here
        Protocol: clean
        Metrics:
          Known mAP: 62.6
          Unknown recall: 54.0
    Weights: projects/prob/zoo/prob-dinov2-s-voc-self-trained.safetensors

  # The authors' eight models are one download. Its checksum is not known, so each file's layout is checked.
  - Name: prob-r50-m-owodb-t1
    In Collection: PROB
    Config: configs/zoo/prob-r50-m-owodb-t1.py
    Results:
      - Task: Open World Object Detection
        Dataset: M-OWODB task 1
        Source: Reported by the authors
        Protocol: paper
        Metrics:
          Known mAP: 59.5
          Unknown recall: 19.4
    Weights: https://drive.google.com/uc?id=1TbSbpeWxRp1SGcp660n-35sd8F8xVBSq
    Archive Member: MOWODB/PROB/t1.pth
    Converted From:
      Code: https://github.com/orrzohar/PROB

  - Name: prob-r50-m-owodb-t2
    In Collection: PROB
    Config: configs/zoo/prob-r50-m-owodb-t2.py
    Results:
      - Task: Open World Object Detection
        Dataset: M-OWODB task 2
        Source: Reported by the authors
        Protocol: paper
        Metrics:
          Known mAP: 44.0
          Unknown recall: 17.4
    Weights: https://drive.google.com/uc?id=1TbSbpeWxRp1SGcp660n-35sd8F8xVBSq
    Archive Member: MOWODB/PROB/t2.pth
    Converted From:
      Code: https://github.com/orrzohar/PROB

  - Name: prob-r50-m-owodb-t3
    In Collection: PROB
    Config: configs/zoo/prob-r50-m-owodb-t3.py
    Results:
      - Task: Open World Object Detection
        Dataset: M-OWODB task 3
        Source: Reported by the authors
        Protocol: paper
        Metrics:
          Known mAP: 36.0
          Unknown recall: 19.6
    Weights: https://drive.google.com/uc?id=1TbSbpeWxRp1SGcp660n-35sd8F8xVBSq
    Archive Member: MOWODB/PROB/t3.pth
    Converted From:
      Code: https://github.com/orrzohar/PROB

  - Name: prob-r50-m-owodb-t4
    In Collection: PROB
    Config: configs/zoo/prob-r50-m-owodb-t4.py
    Results:
      - Task: Open World Object Detection
        Dataset: M-OWODB task 4
        Source: Reported by the authors
        Protocol: paper
        Metrics:
          Known mAP: 31.5
    Weights: https://drive.google.com/uc?id=1TbSbpeWxRp1SGcp660n-35sd8F8xVBSq
    Archive Member: MOWODB/PROB/t4.pth
    Converted From:
      Code: https://github.com/orrzohar/PROB

  - Name: prob-r50-s-owodb-t1
    In Collection: PROB
    Config: configs/zoo/prob-r50-s-owodb-t1.py
    Results:
      - Task: Open World Object Detection
        Dataset: S-OWODB task 1
        Source: Reported by the authors
        Protocol: paper
        Metrics:
          Known mAP: 73.4
          Unknown recall: 17.6
    Weights: https://drive.google.com/uc?id=1TbSbpeWxRp1SGcp660n-35sd8F8xVBSq
    Archive Member: SOWODB/PROB/t1.pth
    Converted From:
      Code: https://github.com/orrzohar/PROB

  - Name: prob-r50-s-owodb-t2
    In Collection: PROB
    Config: configs/zoo/prob-r50-s-owodb-t2.py
    Results:
      - Task: Open World Object Detection
        Dataset: S-OWODB task 2
        Source: Reported by the authors
        Protocol: paper
        Metrics:
          Known mAP: 50.4
          Unknown recall: 22.3
    Weights: https://drive.google.com/uc?id=1TbSbpeWxRp1SGcp660n-35sd8F8xVBSq
    Archive Member: SOWODB/PROB/t2.pth
    Converted From:
      Code: https://github.com/orrzohar/PROB

  - Name: prob-r50-s-owodb-t3
    In Collection: PROB
    Config: configs/zoo/prob-r50-s-owodb-t3.py
    Results:
      - Task: Open World Object Detection
        Dataset: S-OWODB task 3
        Source: Reported by the authors
        Protocol: paper
        Metrics:
          Known mAP: 42.0
          Unknown recall: 24.8
    Weights: https://drive.google.com/uc?id=1TbSbpeWxRp1SGcp660n-35sd8F8xVBSq
    Archive Member: SOWODB/PROB/t3.pth
    Converted From:
      Code: https://github.com/orrzohar/PROB

  - Name: prob-r50-s-owodb-t4
    In Collection: PROB
    Config: configs/zoo/prob-r50-s-owodb-t4.py
    Results:
      - Task: Open World Object Detection
        Dataset: S-OWODB task 4
        Source: Reported by the authors
        Protocol: paper
        Metrics:
          Known mAP: 39.9
    Weights: https://drive.google.com/uc?id=1TbSbpeWxRp1SGcp660n-35sd8F8xVBSq
    Archive Member: SOWODB/PROB/t4.pth
    Converted From:
      Code: https://github.com/orrzohar/PROB
